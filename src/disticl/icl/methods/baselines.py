"""The methods that need neither summaries nor training."""

import numpy as np

from disticl.arrays import Floats
from disticl.clients.base import Examples
from disticl.icl.methods.base import Context, Gathered, fetch_nearest


def zero_shot(context: Context, queries: Floats) -> Gathered:
    """No examples at all."""
    nothing = Examples.blank(len(queries))
    return Gathered(nothing, nothing)


def proxy_only(context: Context, queries: Floats) -> Gathered:
    """The nearest k of the server's own proxy set. No client is asked."""
    assert context.proxy is not None
    chosen = context.proxy.examples(queries, np.full(len(queries), context.k))
    return Gathered(Examples.blank(len(queries)), chosen)


def singleton(context: Context, queries: Floats) -> Gathered:
    """All k from the first client. A study runs it with each client alone and takes the mean."""
    budgets = np.zeros((len(queries), len(context.network)), np.int64)
    budgets[:, 0] = context.k
    return fetch_nearest(context, queries, budgets)


def social_learning(context: Context, queries: Floats) -> Gathered:
    """An equal share from every client, of which k are taken in random order."""
    received = Examples.join(context.network.ask(queries, context.equal_share))
    lots = np.where(received.present, context.rng.random(received.ids.shape), np.inf)
    return Gathered(received, received.take(lots.argsort(axis=1)[:, : context.k]))


def uniform(context: Context, queries: Floats) -> Gathered:
    """An equal share from every client, sorted by distance."""
    return fetch_nearest(context, queries, context.equal_share)


def random(context: Context, queries: Floats) -> Gathered:
    """Random budgets that sum to the total. Every way of splitting it is equally likely."""
    shares = context.rng.dirichlet(np.ones(len(context.network)), len(queries))
    return fetch_nearest(context, queries, context.rng.multinomial(context.total, shares))


def infinite(context: Context, queries: Floats) -> Gathered:
    """The pooled top k. Asking each client for k is the cheapest one round that is sure of it."""
    return fetch_nearest(context, queries, context.k)


def proxy_pool(context: Context, queries: Floats) -> Gathered:
    """The nearest k of what Algorithm 1 collected: the cache that Appendix G forbids."""
    assert context.proxy is not None
    chosen = context.proxy.examples(queries, np.full(len(queries), context.k))
    return Gathered(chosen, chosen)  # they reached the server, and were paid for, at set-up
