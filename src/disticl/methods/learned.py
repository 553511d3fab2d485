"""Algorithm 3: ask each client for what the allocator predicts, plus the buffer α."""

import numpy as np

from disticl.arrays import Floats
from disticl.methods.allocator import Allocator
from disticl.methods.base import Context, Gathered, fetch_nearest


def gather(context: Context, queries: Floats) -> Gathered:
    assert isinstance(context.allocator, Allocator)
    budgets = np.minimum(context.allocator.predict(queries) + context.buffer, context.k)
    return fetch_nearest(context, queries, budgets)
