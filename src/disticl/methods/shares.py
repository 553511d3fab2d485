"""From each client's expected share of the pooled top k to budgets."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrc

from disticl.arrays import Doubles, Ints
from disticl.clients.summary import Summary
from disticl.methods.base import Context


def allocate(context: Context, shares: Doubles) -> Ints:
    """Budgets that sum to the total, or to what the clients hold or the spending cap allows.

    If each of the top k lies with a client by its share, that client's j-th example belongs to
    them with a binomial tail's probability. Taking the likeliest examples maximises the expected
    recall, and puts any budget beyond k where the share is least certain.
    """
    k, tariff = context.k, context.network.tariff
    sizes = np.array([summary.size for summary in context.summaries])
    steps = np.arange(k)
    gains = bdtrc(steps, k, np.clip(shares, 0, 1)[..., None])
    gains = np.where(steps < sizes[:, None], gains, -1)

    def buy(worth: Doubles) -> Ints:
        return tariff.buy_in_turn(np.where(worth >= 0, -worth, np.inf), context.total)

    def expected(budgets: Ints) -> Doubles:
        found: Doubles = (gains * (steps < budgets[..., None])).sum(axis=(1, 2))
        return found

    likeliest = buy(gains)
    if tariff.cap == np.inf:
        return likeliest
    thriftiest = buy(gains / np.maximum(tariff.prices, 1e-9)[:, None])
    return np.where((expected(thriftiest) > expected(likeliest))[:, None], thriftiest, likeliest)


def shares_by_size(summaries: Sequence[Summary]) -> Doubles:
    sizes = np.array([summary.size for summary in summaries])
    return np.asarray(sizes / max(1, sizes.sum()))


def with_unknown(weights: Doubles, context: Context, known: list[bool]) -> Doubles:
    """Shares by the weights. A client of which nothing is known gets its share of all examples."""
    by_size = shares_by_size(context.summaries)
    totals = weights.sum(axis=1, keepdims=True)
    shares = np.where(known, by_size[known].sum() * weights / np.maximum(totals, 1e-300), by_size)
    return np.asarray(np.where(totals > 0, shares, by_size))
