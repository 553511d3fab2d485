"""Train an allocator against live sites, and check later that it is used with the same ones."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from disticl.errors import DisticlError
from disticl.icl.methods.allocator import Allocator
from disticl.icl.methods.fitting import collect_budgets, fit_joint, load_allocator
from disticl.icl.methods.joint_allocator import JointAllocator
from disticl.icl.settings.tasks import Task
from disticl.live.members import Member
from disticl.live.network import LiveNetwork
from disticl.retrieval.encoder import Encoder


def check_target(path: Path, what: str, load: Callable[[Path], object]) -> None:
    """Before any site is asked. Only a file of the same kind is replaced."""
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise DisticlError(f"cannot write the {what.partition(' ')[2]} to {path}")
    try:
        if path.exists():
            load(path)
    except DisticlError:
        raise DisticlError(f"{path} exists and is not {what}; choose another name") from None


def fit_allocator(
    network: LiveNetwork,
    members: Sequence[Member],
    encoder: Encoder,
    texts: Sequence[str],
    path: Path,
    task: Task,
    method: str,
    seed: int,
) -> None:
    if len(texts) < 5:
        raise DisticlError(f"an allocator needs at least 5 texts to learn from, got {len(texts)}")
    check_target(path, "an allocator", load_allocator)
    vectors = encoder.embed(texts)
    allocator: Allocator | JointAllocator
    if method == "joint":
        allocator = fit_joint(network, vectors, task.k, network.published(vectors.shape[1]))
    else:
        from disticl.icl.methods.allocator_training import train_allocator  # imports torch

        budgets, levels = collect_budgets(network, vectors, task.k), (task.delta, task.quant_ratio)
        allocator = train_allocator(vectors, budgets, task.k, *levels, seed, network.ledger)
    sites = [(member.info or member.greet()).name for member in members]
    made_for = {"sites": sites, "encoder": encoder.signature, "k": task.k}
    replace(allocator, made_for=made_for).save(path)


def open_allocator(path: Path) -> tuple[str, Allocator | JointAllocator]:
    """The allocator, after the method that it was trained for."""
    if not path.is_file():
        raise DisticlError(f"allocator not found: {path}")
    allocator = load_allocator(path)
    return "learned" if isinstance(allocator, Allocator) else "joint", allocator


def check_allocator(
    allocator: Allocator | JointAllocator,
    path: Path,
    members: Sequence[Member],
    encoder: Encoder,
    k: int,
) -> None:
    facts = allocator.made_for
    if not facts:
        raise DisticlError(
            f"{path} belongs to a study; train one for these sites with `disticl fit`"
        )
    if facts["encoder"] != encoder.signature:
        raise DisticlError(f"{path} was trained with another encoder; train it again")
    if facts["k"] != k:
        raise DisticlError(f"{path} was trained for k = {facts['k']}; ask with that k")
    if len(members) != len(facts["sites"]) or any(
        member.info and member.info.name != name
        for member, name in zip(members, facts["sites"], strict=False)
    ):
        raise DisticlError(f"{path} was trained for these sites, in this order: {facts['sites']}")
