"""Fused attention over a packed row, in blocks that skip the keys their queries cannot see."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from disticl.llm.local.decoder import Decoder
from disticl.llm.local.layout import Segment

# Small blocks skip more of the masked half; a GPU would rather have few large calls.
_CPU_BLOCK, _GPU_BLOCK = 128, 2048


@dataclass(frozen=True)
class _Block:
    queries: slice  # of the segment's own tokens
    keys: slice
    bias: Tensor


class Attention:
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
        decoder = self._decoder
        size = _CPU_BLOCK if decoder.device.type == "cpu" else _GPU_BLOCK
        blocks = []
        for start in range(first_query, segment.keys, size):
            stop = min(start + size, segment.keys)
            first, mask = segment.visible(start, stop, window)
            bias = torch.where(mask, 0.0, -torch.inf).to(decoder.device, decoder.attention_dtype)
            blocks.append(
                _Block(
                    slice(start - segment.shared, stop - segment.shared),
                    slice(first, stop),
                    bias.repeat(decoder.heads // decoder.kv_heads, 1),
                )
            )
        return blocks

    def __call__(self, qkv: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor]:
        """Attend over `qkv` [tokens, heads + 2 × kv_heads, width].

        `past` holds the keys and values of the prompt before this batch. Those of the batch's
        last prompt are returned beside the output.
        """
        heads, kv_heads = self._decoder.heads, self._decoder.kv_heads
        width = qkv.shape[-1]
        parts = qkv.to(self._decoder.attention_dtype).split([len(s.tokens) for s in self._segments])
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
        return torch.cat(outputs).flatten(1).float(), past
