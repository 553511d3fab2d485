"""The nearest k of the server's own proxy set. No client is asked."""

import numpy as np

from disticl.arrays import Floats
from disticl.clients.base import Examples
from disticl.methods.base import Context, Gathered


def gather(context: Context, queries: Floats) -> Gathered:
    assert context.proxy is not None
    chosen = context.proxy.examples(queries, np.full(len(queries), context.k))
    return Gathered(Examples.blank(len(queries)), chosen)
