"""Let short texts share a row in an encoder's layers, so that next to none of the work is padding.

Positions are added before the layers, and a mask keeps the texts apart, so only rounding changes.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

_MODELS = ("bert", "roberta", "xlm-roberta")  # whose layers know nothing of positions
_WIDTH = 96  # tokens. Attention costs more in wider rows, and narrower ones fill less evenly
_FULL = 0.88  # the share of real tokens from which packing gains nothing


def pack_layers(body: Any) -> bool:
    """Have this transformer pack its batches, if it is of a kind that can."""
    config = body.config
    can = (
        config.model_type in _MODELS
        and type(body).__module__.startswith("transformers.")
        and config._attn_implementation == "sdpa"
        and not (config.is_decoder or config.output_hidden_states)
    )
    if can:
        body.encoder.forward = partial(_packed, body.encoder.forward)
        for layer in body.encoder.layer:
            activation = layer.intermediate.intermediate_act_fn
            activation.forward = partial(_transposed, activation.forward)
    return bool(can)


def _transposed(activation: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Keeps it from oneDNN, whose kernel for each new shape would let a service's heap grow."""
    return activation(x.mT).mT


def _packed(
    layers: Callable[..., Any], states: Tensor, attention_mask: Tensor | None, **options: Any
) -> Any:
    real = None if attention_mask is None else attention_mask[:, 0, 0]  # [texts, tokens]
    if real is not None and real.float().mean() < _FULL:
        owners = _arrange(real.sum(dim=1).tolist())
        slots = owners.flatten().argsort(stable=True)[: int(real.sum())]  # text by text
        rows = states.new_zeros(owners.numel(), states.shape[2])
        rows[slots] = states[real]
        apart = owners[:, None, :, None] == owners[:, None, None, :]
        output = layers(rows.unflatten(0, owners.shape), attention_mask=apart, **options)
        found = output.last_hidden_state.flatten(0, 1)[slots]
        if found.isfinite().all():  # one text's NaN would be blamed on all of its row
            output.last_hidden_state = torch.zeros_like(states).index_put_((real,), found)
            return output
    return layers(states, attention_mask=attention_mask, **options)


def _arrange(lengths: list[int]) -> Tensor:
    """For rows of about equal length, each token's text. Padding has the number after the last."""
    rows: list[list[int]] = [[] for _ in range(math.ceil(sum(lengths) / max(_WIDTH, *lengths)))]
    for text in sorted(range(len(lengths)), key=lambda n: -lengths[n]):
        min(rows, key=len).extend([text] * lengths[text])
    width = max(map(len, rows))
    return torch.tensor([row + [len(lengths)] * (width - len(row)) for row in rows])
