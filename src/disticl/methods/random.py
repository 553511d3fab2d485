"""Random budgets that sum to the total. Every way of splitting it is equally likely."""

import numpy as np

from disticl.arrays import Floats
from disticl.methods.base import Context, Gathered, fetch_nearest


def gather(context: Context, queries: Floats) -> Gathered:
    shares = context.rng.dirichlet(np.ones(len(context.network)), len(queries))
    return fetch_nearest(context, queries, context.rng.multinomial(context.total, shares))
