"""A model of GPT-Neo's shape with random parameters, and prompts of random tokens."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from disticl.llm.local.tokens import Request

CONTEXT = 2048


@dataclass(frozen=True)
class Shape:
    name: str
    width: int
    layers: int
    heads: int
    vocabulary: int
    timed_prompts: int

    def flops(self, tokens: int) -> float:
        """Of the linear layers, for one prompt. The last needs only its keys and values."""
        return 2 * tokens * self.width**2 * (12 * (self.layers - 1) + 2)


PAPERS = Shape("GPT-Neo-2.7B", 2560, 32, 20, 50257, timed_prompts=64)
SMALL = Shape("a small GPT-Neo", 32, 4, 1, 1000, timed_prompts=3)


def build(shape: Shape, device: torch.device, dtype: torch.dtype) -> Any:
    """Every call gives the same parameters."""
    config = AutoConfig.for_model(
        "gpt_neo",
        vocab_size=shape.vocabulary,
        max_position_embeddings=CONTEXT,
        hidden_size=shape.width,
        num_layers=shape.layers,
        num_heads=shape.heads,
        attention_types=[[["global", "local"], shape.layers // 2]],
        bos_token_id=0,
        eos_token_id=0,
    )
    torch.manual_seed(0)
    with device:
        model = AutoModelForCausalLM.from_config(config)
    for name, parameter in model.eval().requires_grad_(False).named_parameters():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # GPT-Neo does not scale its attention scores. Training keeps them near 1; so does this.
            parameter.normal_(std=shape.width**-0.5 * (shape.width / shape.heads) ** -0.25)
    return model.to(dtype)


def requests(shape: Shape, lengths: list[int], labels: list[int], shared: int) -> list[Request]:
    """Prompts of these lengths that begin alike, and labels of those."""
    rng = np.random.default_rng(0)

    def tokens(count: int) -> tuple[int, ...]:
        return tuple(rng.integers(shape.vocabulary, size=count).tolist())

    opening, endings = tokens(shared), tuple(map(tokens, labels))
    return [Request(opening + tokens(length - shared), endings) for length in lengths]
