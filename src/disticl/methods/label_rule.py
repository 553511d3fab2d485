"""Guess the query's class from the proxy set, and split the budget by the clients' class counts."""

import numpy as np

from disticl.arrays import Floats
from disticl.methods.base import Context, Gathered, fetch_nearest
from disticl.methods.shares import allocate, with_unknown

_VOTERS = 10  # whatever k is, since the proxy set is small


def gather(context: Context, queries: Floats) -> Gathered:
    assert context.proxy is not None
    near = context.proxy.examples(queries, np.full(len(queries), _VOTERS))
    published = [summary.class_counts for summary in context.summaries]
    classes = 1 + max([int(near.labels.max(initial=0)), *(y for own in published for y in own)])
    held = np.array([[own.get(label, 0) for own in published] for label in range(classes)])
    # The guess keeps its doubt: an uncertain class spreads the budget.
    guess = np.array([np.bincount(labels, minlength=classes) for labels in near.labels])
    weights = guess @ (held / np.maximum(held.sum(axis=1, keepdims=True), 1))
    shares = with_unknown(weights, context, [bool(own) for own in published])
    return fetch_nearest(context, queries, allocate(context, shares))
