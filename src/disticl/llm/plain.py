"""The plain path, for any causal model: its own forward pass, one prompt at a time."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from disticl.errors import DisticlError
from disticl.llm.base import Scores
from disticl.llm.tokens import Request, Tokens


class PlainScorer:
    def __init__(self, model: Any) -> None:
        self._model = model
        arguments = inspect.signature(model.forward).parameters
        self._trims_logits = "logits_to_keep" in arguments
        self._cache_name = "cache" if "cache" in arguments else "past_key_values"  # by version
        # These rotary embeddings change with the total length, so cached keys would be stale.
        rope = (getattr(model.config, "rope_parameters", None) or {}).get("rope_type")
        self._may_cache = rope not in ("dynamic", "longrope")

    def score(
        self, requests: Sequence[Request], with_context: bool
    ) -> Iterator[tuple[int, Scores, float]]:
        """Yield a request's position, its labels' log-probabilities, and if asked its context's."""
        for position, request in enumerate(requests):
            try:
                labels, context = self._score_one(request, with_context)
            except torch.OutOfMemoryError:
                raise DisticlError(
                    "out of memory on a single prompt; lower `k`, `max_words` or `precision`"
                ) from None
            yield position, labels, context

    @torch.inference_mode()
    def _score_one(self, request: Request, with_context: bool) -> tuple[Scores, float]:
        context = request.context
        table, cache = self._forward(context, len(context) if with_context else 1)
        reusable = self._may_cache and _holds_only_keys_and_values(cache)
        scores = []
        for label in request.labels:
            score = float(table[-1, label[0]])
            if len(label) > 1 and reusable:
                rest, _ = self._forward(label[:-1], len(label) - 1, copy.deepcopy(cache))
                score += _total(rest, label[1:])
            elif len(label) > 1:
                whole, _ = self._forward(context + label[:-1], len(label))
                score = _total(whole, label)
            scores.append(score)
        return np.array(scores), _total(table, context[1:]) if with_context else 0.0

    def _forward(self, tokens: Tokens, last: int, cache: Any = None) -> tuple[Tensor, Any]:
        """Next-token log-probabilities at the `last` positions, and the model's cache."""
        options: dict[str, Any] = {"logits_to_keep": last} if self._trims_logits else {}
        if cache is not None:
            options[self._cache_name] = cache
        ids = torch.tensor([tokens], device=self._model.device)
        output = self._model(input_ids=ids, use_cache=True, **options)
        table = output.logits[0, -last:].float().log_softmax(-1)
        return table, output.get(self._cache_name)


def _holds_only_keys_and_values(cache: Any) -> bool:
    """A recurrent state, such as Mamba's, does not carry over to a run of several tokens."""
    kinds = (DynamicLayer, DynamicSlidingWindowLayer)
    return type(cache) is DynamicCache and all(type(layer) in kinds for layer in cache.layers)


def _total(table: Tensor, tokens: Tokens) -> float:
    return float(table[list(range(len(tokens))), list(tokens)].double().sum())
