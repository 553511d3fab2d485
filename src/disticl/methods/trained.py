"""Read a stored allocator of either kind."""

from pathlib import Path

from disticl.methods.allocator import Allocator
from disticl.methods.joint_allocator import JointAllocator
from disticl.storage import format_of


def load_allocator(path: Path) -> Allocator | JointAllocator:
    return JointAllocator.load(path) if format_of(path) == "joint" else Allocator.load(path)
