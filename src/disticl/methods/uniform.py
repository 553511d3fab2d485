"""An equal share from every client, sorted by distance."""

from disticl.arrays import Floats
from disticl.methods.base import Context, Gathered, fetch_nearest


def gather(context: Context, queries: Floats) -> Gathered:
    return fetch_nearest(context, queries, context.equal_share)
