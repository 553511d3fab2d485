"""Distances first, then exactly the k winners: the pooled top k for k examples and two rounds."""

from disticl.arrays import Floats
from disticl.methods.base import Context, Gathered, fetch_nearest
from disticl.methods.oracle_budgets import oracle_budgets


def gather(context: Context, queries: Floats) -> Gathered:
    budgets = oracle_budgets(context.network, queries, context.k, distances_only=True)
    return fetch_nearest(context, queries, budgets)
