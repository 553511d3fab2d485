"""The nearest k of the examples that Algorithm 1 collected: the cache that Appendix G forbids."""

import numpy as np

from disticl.arrays import Floats
from disticl.methods.base import Context, Gathered


def gather(context: Context, queries: Floats) -> Gathered:
    assert context.proxy is not None
    chosen = context.proxy.examples(queries, np.full(len(queries), context.k))
    return Gathered(chosen, chosen)  # they reached the server, and were paid for, at set-up
