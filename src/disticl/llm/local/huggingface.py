"""Any causal Hugging Face model, from the hub or from a folder."""

import json
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from disticl.data.hub import fetch_model, model_errors
from disticl.errors import DisticlError
from disticl.files import read_json
from disticl.llm.base import Scores
from disticl.llm.local.decoder import Decoder, as_decoder
from disticl.llm.local.greedy import Generator, continuations
from disticl.llm.local.packed import PackedScorer
from disticl.llm.local.rolling import RollingGenerator
from disticl.llm.local.tokens import PromptTokenizer, Request
from disticl.settings.names import Precision, Scoring

if TYPE_CHECKING:
    from disticl.llm.local.plain import PlainScorer

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_CPU_TOKENS, _GPU_TOKENS = 1536, 16384  # per batch
_CHUNK = 4096  # prompts tokenised at a time


class HuggingFaceLLM:
    """Scores labels and completes lines. The weights are loaded when a prompt needs them."""

    def __init__(
        self,
        name: str,
        revision: str | None = None,
        precision: Precision = "auto",
        chat: bool = False,
        offline: bool = False,
    ) -> None:
        self.name = name
        self._files = fetch_model(name, revision, offline)
        self.revision = self._files.revision
        self.precision = _choose_precision(precision)
        self._chat = chat

    @property
    def identity(self) -> str:
        return f"{self.name}@{self.revision} {self.precision}{' chat' if self._chat else ''}"

    @property
    def usage(self) -> dict[str, int]:
        return {}

    def fits(self, prompt: str, labels: Sequence[str]) -> bool:
        # No tokenizer makes more than a token of each byte, plus a few that a template adds.
        most = len(prompt.encode()) + max(len(label.encode()) for label in labels) + 2
        if most <= self._context_length and not self._chat:
            return True
        return self._tokenizer.request(prompt, labels).length <= self._context_length

    def score(
        self, prompts: Sequence[str], labels: Sequence[str], rule: Scoring = "likelihood"
    ) -> Scores:
        """One row per prompt and one column per label. The highest score is the answer."""
        scores = np.empty((len(prompts), len(labels)))
        for position, row in self.stream(prompts, labels, rule):
            scores[position] = row
        return scores

    def stream(
        self, prompts: Sequence[str], labels: Sequence[str], rule: Scoring
    ) -> Iterator[tuple[int, Scores]]:
        order = sorted(range(len(prompts)), key=prompts.__getitem__)  # keeps prefixes together
        for start in range(0, len(order), _CHUNK):
            chunk = order[start : start + _CHUNK]
            requests = [self._request(prompts[i], labels) for i in chunk]
            with_context = rule == "perplexity" and any(
                len(set(map(len, request.labels))) > 1 for request in requests
            )
            for i, scores, context in self._scorer.score(requests, with_context):
                if not np.isfinite(scores).all():
                    raise DisticlError(
                        f"{self.name} gave scores that are not numbers in {self.precision}; "
                        "set its `precision` to fp32 or bf16"
                    )
                yield (
                    chunk[i],
                    _by_perplexity(requests[i], scores, context) if with_context else scores,
                )

    def has_room(self, prompt: str, max_tokens: int) -> bool:
        if len(prompt.encode()) + max_tokens + 2 <= self._context_length and not self._chat:
            return True
        return len(self._tokenizer.context(prompt)) + max_tokens <= self._context_length

    def complete(self, prompts: Sequence[str], max_tokens: int) -> Iterator[tuple[int, str]]:
        contexts = [self._tokenizer.context(prompt) for prompt in prompts]
        self._require_room(max(map(len, contexts), default=0) + max_tokens)

        @cache
        def ends(token: int) -> bool:
            return token in self._eos or "\n" in self._tokenizer.text([token])

        for position, new in continuations(self._generator, contexts, max_tokens, ends):
            text = self._tokenizer.text([token for token in new if token not in self._eos])
            yield position, text.partition("\n")[0].strip()

    def _request(self, prompt: str, labels: Sequence[str]) -> Request:
        request = self._tokenizer.request(prompt, labels)
        self._require_room(request.length)
        return request

    def _require_room(self, tokens: int) -> None:
        if tokens > self._context_length:
            raise DisticlError(
                f"a prompt and its answer have {tokens} tokens and {self.name} reads at most "
                f"{self._context_length}"
            )

    def check(self) -> None:
        """Raise for what would spoil every answer. The weights stay as they are stored."""
        from disticl.llm.local.loading import load_model

        self._tokenizer.context("a")
        load_model(self.name, self._files.folder, dtype="auto")

    @cached_property
    def _tokenizer(self) -> PromptTokenizer:
        # Importing transformers takes seconds, which a job whose prompts are cached can save.
        from disticl.llm.local.loading import load_tokenizer

        return PromptTokenizer(load_tokenizer(self.name, self._files.folder), self._chat)

    @cached_property
    def _context_length(self) -> int:
        stored = read_json(self._files.folder / "config.json")
        if isinstance(length := stored.get("max_position_embeddings"), int) and length > 0:
            return length
        from disticl.llm.local.loading import context_length

        return context_length(self.name, self._files.folder)

    @cached_property
    def _eos(self) -> set[int | None]:
        """A chat model's turn may end with another token than the tokenizer's."""
        tokens = {self._tokenizer.eos}
        for name in ("generation_config.json", "config.json"):
            if (path := self._files.folder / name).exists():
                with model_errors(self.name):
                    listed = json.loads(path.read_bytes()).get("eos_token_id")
                return tokens | set(listed if isinstance(listed, list) else [listed])
        return tokens

    @cached_property
    def _scorer(self) -> "PackedScorer | PlainScorer":
        from disticl.llm.local.plain import PlainScorer

        if isinstance(self._model, Decoder):
            return PackedScorer(self._model, _token_budget())
        return PlainScorer(self._model)

    @cached_property
    def _generator(self) -> Generator:
        from disticl.llm.local.plain_generation import PlainGenerator

        kind = RollingGenerator if isinstance(self._model, Decoder) else PlainGenerator
        return kind(self._model, _token_budget())

    @cached_property
    def _model(self) -> Any:
        """A `Decoder` where the architecture is known, or else the model as it was loaded."""
        from disticl.llm.local.loading import load_model

        gpu = torch.cuda.is_available()
        # "sequential" fills one GPU before the next; only a model on one device can be packed.
        options = {"dtype": _DTYPES[self.precision], "device_map": "sequential" if gpu else None}
        try:
            model = load_model(self.name, self._files.folder, **options)
            decoder = as_decoder(model)
        except torch.OutOfMemoryError:
            raise DisticlError(
                f"out of memory loading {self.name} in {self.precision}; is the GPU in use?"
            ) from None
        return decoder or model


def _token_budget() -> int:
    return _GPU_TOKENS if torch.cuda.is_available() else _CPU_TOKENS


def _choose_precision(precision: Precision) -> str:
    if precision != "auto":
        return precision
    if not torch.cuda.is_available():
        return "fp32"
    return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"


def _by_perplexity(request: Request, labels: Scores, context: float) -> Scores:
    """Rank by the whole text's log-probability over its number of tokens, as OpenICL does.

    The values are scaled and shifted alike, so that labels of the shortest length keep their
    log-probability. With equal lengths, the two rules then give the same numbers.
    """
    lengths = np.array([len(request.context) + len(label) for label in request.labels])
    scores: Scores = (context + labels) * lengths.min() / lengths - context
    return scores
