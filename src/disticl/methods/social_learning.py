"""An equal share from every client, of which k are taken in random order."""

import numpy as np

from disticl.arrays import Floats
from disticl.clients.base import Examples
from disticl.methods.base import Context, Gathered


def gather(context: Context, queries: Floats) -> Gathered:
    received = Examples.join(context.network.ask(queries, context.equal_share))
    lots = np.where(received.present, context.rng.random(received.ids.shape), np.inf)
    return Gathered(received, received.take(lots.argsort(axis=1)[:, : context.k]))
