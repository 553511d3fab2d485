"""Ask each client for its share as the joint allocator predicts it. One round."""

from disticl.arrays import Floats
from disticl.methods.base import Context, Gathered, fetch_nearest
from disticl.methods.joint_allocator import JointAllocator
from disticl.methods.shares import allocate


def gather(context: Context, queries: Floats) -> Gathered:
    assert isinstance(context.allocator, JointAllocator)
    shares = context.allocator.shares(context.summaries, queries, context.k)
    return fetch_nearest(context, queries, allocate(context, shares))
