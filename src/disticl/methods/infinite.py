"""The pooled top k. Asking each client for k is the cheapest one round that is sure of it."""

from disticl.arrays import Floats
from disticl.methods.base import Context, Gathered, fetch_nearest


def gather(context: Context, queries: Floats) -> Gathered:
    return fetch_nearest(context, queries, context.k)
