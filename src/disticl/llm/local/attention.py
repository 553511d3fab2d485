"""Attention for a CPU: prompt by prompt, in blocks that skip the keys their queries cannot see."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from disticl.llm.local.decoder import Decoder
from disticl.llm.local.layout import Mask, Segment

_BLOCK = 128  # queries; small blocks skip more of the masked half


@dataclass(frozen=True)
class _Block:
    queries: slice  # of the segment's own tokens
    keys: slice
    bias: Tensor


def bias_of(mask: Mask) -> Tensor:
    return torch.from_numpy(np.where(mask, np.float32(0), np.float32(-np.inf)))


@lru_cache(8)
def _causal_bias(keys: int, window: int | None, group: int) -> Tensor:
    """For a block of queries that are the last of `keys`. Its right end serves for fewer keys."""
    back = np.arange(keys - _BLOCK, keys)[:, None] - np.arange(keys)
    return bias_of(np.tile((back >= 0) & (back < (window or keys)), (group, 1)))


class BlockAttention:
    """Attention for one batch. `starts` gives each segment's first key that needs an output."""

    def __init__(
        self,
        decoder: Decoder,
        segments: Sequence[Segment],
        starts: Sequence[int],
        window: int | None,
    ) -> None:
        self._decoder = decoder
        self._segments = segments
        self._blocks = [
            self._plan(segment, start, window)
            for segment, start in zip(segments, starts, strict=True)
        ]

    def _plan(self, segment: Segment, first_query: int, window: int | None) -> list[_Block]:
        group, blocks = self._decoder.heads // self._decoder.kv_heads, []
        for start in range(first_query, segment.keys, _BLOCK):
            stop = min(start + _BLOCK, segment.keys)
            if start + _BLOCK <= segment.context:
                first = 0 if window is None else max(0, start - window + 1)
                longest = 1 << (segment.context - 1).bit_length()
                bias = _causal_bias(longest, window, group)[:, first - stop :]
            else:
                first, mask = segment.visible(start, stop, window)
                bias = bias_of(np.tile(mask, (group, 1)))
            queries = slice(start - segment.shared, stop - segment.shared)
            blocks.append(_Block(queries, slice(first, stop), bias))
        return blocks

    def __call__(self, qkv: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor]:
        """Attend over `qkv` [tokens, heads + 2 × kv_heads, width].

        `past` holds the keys and values of the prompt before this batch. Those of the batch's
        last prompt are returned beside the output.
        """
        heads, kv_heads = self._decoder.heads, self._decoder.kv_heads
        width = qkv.shape[-1]
        parts = qkv.split([len(s.tokens) for s in self._segments])
        outputs = []
        for segment, blocks, part in zip(self._segments, self._blocks, parts, strict=True):
            own = part[:, heads:].transpose(0, 1)
            past = torch.cat([own] if past is None else [past[:, : segment.shared], own], dim=1)
            keys, values = past[None].split(kv_heads, dim=1)
            for block in blocks:
                # Heads that share keys attend as one longer run of queries.
                queries = part[block.queries, :heads].transpose(0, 1)
                output = functional.scaled_dot_product_attention(
                    queries.reshape(1, kv_heads, -1, width),
                    keys[:, :, block.keys],
                    values[:, :, block.keys],
                    attn_mask=block.bias,
                    scale=self._decoder.scale,
                )
                outputs.append(output[0].unflatten(1, (heads // kv_heads, -1)).permute(2, 0, 1, 3))
        assert past is not None
        return torch.cat(outputs).flatten(1), past
