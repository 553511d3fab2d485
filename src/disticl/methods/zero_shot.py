"""No examples at all."""

from disticl.arrays import Floats
from disticl.clients.base import Examples
from disticl.methods.base import Context, Gathered


def gather(context: Context, queries: Floats) -> Gathered:
    nothing = Examples.blank(len(queries))
    return Gathered(nothing, nothing)
