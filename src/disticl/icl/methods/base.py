"""What a method is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from disticl.arrays import Floats, Ints
from disticl.clients.base import Client, Examples
from disticl.clients.network import Network
from disticl.clients.summary import Summary
from disticl.icl.methods.allocator import Allocator
from disticl.icl.methods.joint_allocator import JointAllocator


@dataclass(frozen=True)
class Context:
    network: Network
    k: int
    rng: np.random.Generator
    proxy: Client | None = None  # the server's own examples, which cost nothing
    allocator: Allocator | JointAllocator | None = None
    buffer: int = 0
    summaries: Sequence[Summary] = ()  # one for each client
    budget: int | None = None

    @property
    def total(self) -> int:
        """The examples to ask for in all, per query."""
        return self.budget or self.k

    @property
    def equal_share(self) -> int:
        return -(-self.total // len(self.network))


@dataclass(frozen=True)
class Gathered:
    received: Examples  # all that the clients sent
    chosen: Examples  # at most k for the prompt, the method's first choice first


Method = Callable[[Context, Floats], Gathered]


def fetch_nearest(context: Context, queries: Floats, budgets: Ints | int) -> Gathered:
    """Fetch each client's budget of examples, and choose the nearest k of them."""
    received = Examples.join(context.network.ask(queries, budgets))
    return Gathered(received, received.nearest(context.k))
