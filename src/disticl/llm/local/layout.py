"""Lay prompts and their labels out in one row of tokens, with no padding and no repeats.

A prompt contributes only what follows the prefix that it shares with the prompt before it. Its
labels follow as a tree, in which each token sees the prompt and its own ancestors.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from disticl.llm.local.tokens import Request, Tokens, common_prefix


@dataclass(frozen=True)
class Segment:
    """One prompt's part of the row. Its keys are `shared` inherited ones and then its own."""

    shared: int
    context: int  # the prompt's whole length
    tokens: list[int]
    positions: Tensor  # of every key
    tree: Tensor  # [label tokens, label tokens]: who sees whom
    paths: list[list[int]]  # per label, the keys whose outputs predict its tokens

    @property
    def keys(self) -> int:
        return self.shared + len(self.tokens)

    def visible(self, start: int, stop: int, window: int | None) -> tuple[int, Tensor]:
        """The first key that queries `start:stop` can see, and their mask from it to `stop`."""
        queries = self.positions[start:stop, None]
        first = 0 if window is None else max(0, int(queries.min()) - window + 1)
        first = min(first, self.context)
        keys = self.positions[first:stop]
        mask = keys <= queries
        if window is not None:
            mask &= keys > queries - window
        if stop > self.context:
            top, end = max(start, self.context), stop - self.context
            mask[top - start :, self.context - first :] &= self.tree[top - self.context : end, :end]
        return first, mask


def lay_out(request: Request, previous: Tokens) -> Segment:
    context = len(request.context)
    # The last token is always computed, because its output predicts the labels.
    shared = min(common_prefix(request.context, previous), context - 1)
    nodes: dict[Tokens, int] = {}
    for label in request.labels:
        for depth in range(1, len(label)):
            nodes.setdefault(label[:depth], len(nodes))
    tree = torch.zeros(len(nodes), len(nodes), dtype=torch.bool)
    for node, row in nodes.items():
        tree[row, [nodes[node[:depth]] for depth in range(1, len(node) + 1)]] = True
    return Segment(
        shared=shared,
        context=context,
        tokens=[*request.context[shared:], *(node[-1] for node in nodes)],
        positions=torch.tensor([*range(context), *(context - 1 + len(node) for node in nodes)]),
        tree=tree,
        paths=[
            [context - 1, *(context + nodes[label[:depth]] for depth in range(1, len(label)))]
            for label in request.labels
        ],
    )
