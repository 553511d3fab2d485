"""The keys and values of texts being generated: their common prefix once, and a slot for each."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from disticl.llm.local.decoder import Decoder

Attend = Callable[[int, Tensor], Tensor]  # from a layer's number and its qkv to mixed values


class KVCache:
    def __init__(self, decoder: Decoder, width: int, shared: int, rows: int, length: int) -> None:
        """Room for a prefix of `shared` tokens and for `rows` texts of `length` more."""
        self._decoder, self._shared = decoder, shared
        self._scale = decoder.scale or width**-0.5
        self._windows = {layer.window for layer in decoder.layers}
        layers, heads = len(decoder.layers), decoder.kv_heads
        # Zeros, because a masked key still takes part in the products.
        zeros = torch.zeros((), dtype=decoder.attention_dtype, device=decoder.device).new_zeros
        self._prefix = zeros(layers, 2, heads, shared, width)
        self._own = zeros(layers, 2, rows, heads, length, width)

    def move(self, source: int, target: int, length: int) -> None:
        self._own[:, :, target, :, :length] = self._own[:, :, source, :, :length]

    def reading(self, slot: int | None, length: int) -> Attend:
        """Attention for the first `length` tokens of one slot, or with None for the prefix."""
        start = 0 if slot is None else self._shared
        positions = torch.arange(start, start + length, device=self._own.device)
        biases = self._biases(positions, start + length)

        def attend(layer: int, qkv: Tensor) -> Tensor:
            queries, new = self._split(qkv)
            known = new.permute(1, 2, 0, 3)
            if slot is None:
                self._prefix[layer] = known
            else:
                self._own[layer, :, slot, :, :length] = known
                known = torch.cat([self._prefix[layer], known], dim=2)
            mixed = functional.scaled_dot_product_attention(
                queries.transpose(0, 1)[None],
                known[:1],
                known[1:],
                attn_mask=biases[self._decoder.layers[layer].window],
                scale=self._scale,
                enable_gqa=True,
            )
            return mixed[0].transpose(0, 1).flatten(1)

        return attend

    def writing(self, lengths: list[int]) -> Attend:
        """Attention for one more token in each of the first slots, which hold `lengths` so far."""
        count, longest, shared = len(lengths), max(lengths) + 1, self._shared
        slots, places = torch.tensor([range(count), lengths], device=self._own.device)
        biases = self._biases(shared + places, shared + longest)

        def attend(layer: int, qkv: Tensor) -> Tensor:
            queries, new = self._split(qkv)
            self._own[layer][:, slots, :, places] = new
            keys, values = self._own[layer, :, :count, :, :longest]
            prefix_keys, prefix_values = self._prefix[layer]
            # [slot, key head, query head, width]. All slots meet the prefix in one product.
            queries = (queries * self._scale).unflatten(1, (self._decoder.kv_heads, -1))
            scores = torch.cat(
                [torch.einsum("skqw,ktw->skqt", queries, prefix_keys), queries @ keys.mT], dim=-1
            )
            scores += biases[self._decoder.layers[layer].window][:, None, None]
            to_prefix, to_own = scores.softmax(-1).split([shared, longest], dim=-1)
            mixed = to_own @ values + torch.einsum("skqt,ktw->skqw", to_prefix, prefix_values)
            return torch.flatten(mixed, 1)

        return attend

    def _split(self, qkv: Tensor) -> tuple[Tensor, Tensor]:
        qkv, heads = qkv.to(self._own.dtype), self._decoder.heads
        return qkv[:, :heads], qkv[:, heads:].unflatten(1, (2, -1))

    def _biases(self, positions: Tensor, keys: int) -> dict[int | None, Tensor]:
        """For each kind of layer, 0 where a query at one of `positions` sees a key."""
        back = positions[:, None] - torch.arange(keys, device=positions.device)
        seen = {window: (back >= 0) & (back < (window or keys)) for window in self._windows}
        return {w: torch.where(s, 0.0, -torch.inf).to(self._own.dtype) for w, s in seen.items()}
