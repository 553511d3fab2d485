"""All k from the first client. A study runs it with each client alone and takes the mean."""

import numpy as np

from disticl.arrays import Floats
from disticl.methods.base import Context, Gathered, fetch_nearest


def gather(context: Context, queries: Floats) -> Gathered:
    budgets = np.zeros((len(queries), len(context.network)), np.int64)
    budgets[:, 0] = context.k
    return fetch_nearest(context, queries, budgets)
