"""The plain path of generation, for any causal model: its own forward pass, without padding."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from disticl.llm.local.greedy import Ends, likeliest, shared_length
from disticl.llm.local.plain import Forward
from disticl.llm.local.tokens import Tokens


class PlainGenerator:
    spread = 1.0  # not every architecture ignores padding

    def __init__(self, model: Any, token_budget: int) -> None:
        model.generation_config = GenerationConfig()  # a model's own may sample or penalise
        self._model, self._forward = model, Forward(model)
        self._token_budget = token_budget
        with torch.inference_mode():
            self._batches = self._forward.can_continue(self._forward([[0]], 1)[1])

    def rows(self, prompts: Sequence[Tokens], max_tokens: int) -> int:
        return max(1, 4 * self._token_budget // (len(prompts[0]) + max_tokens))

    @torch.inference_mode()
    def run(
        self, prompts: Sequence[Tokens], max_tokens: int, ends: Ends, rows: int
    ) -> Iterator[tuple[int, list[int]]]:
        if not self._batches:
            yield from enumerate(self._alone(prompt, max_tokens, ends) for prompt in prompts)
            return
        shared = shared_length(prompts)
        prefix = self._forward([prompts[0][:shared]], 1)[1] if shared else None
        for start in range(0, len(prompts), rows):
            active: dict[int, list[int]] = {i: [] for i in range(len(prompts))[start:][:rows]}
            inputs: list[Sequence[int]] = [prompts[i][shared:] for i in active]
            cache = copy.deepcopy(prefix)
            if cache is not None:
                cache.batch_repeat_interleave(len(active))
            while active:
                logits, cache = self._forward(inputs, 1, cache)
                kept = []
                for row, (i, token) in enumerate(
                    zip([*active], likeliest(logits[:, 0]), strict=True)
                ):
                    active[i].append(token)
                    if len(active[i]) == max_tokens or ends(token):
                        yield i, active.pop(i)
                    else:
                        kept.append(row)
                if 0 < len(kept) < len(inputs):
                    cache.batch_select_indices(torch.tensor(kept))
                inputs = [new[-1:] for new in active.values()]

    def _alone(self, prompt: Tokens, max_tokens: int, ends: Ends) -> list[int]:
        """Only the model's own loop knows how to carry a state other than keys and values."""

        def ended(ids: Tensor, scores: object, **_: object) -> Tensor:
            return ids.new_tensor([ends(int(ids[0, -1]))], dtype=torch.bool)

        ids = torch.tensor([prompt], device=self._model.device)
        output = self._model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=max_tokens,
            do_sample=False,
            stopping_criteria=[ended],
        )
        return list(output[0, len(prompt) :].tolist())
