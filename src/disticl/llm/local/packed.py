"""The fast path: score many prompts and all their labels in one forward pass without padding."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from disticl.errors import DisticlError
from disticl.llm.base import OUT_OF_MEMORY, Scores
from disticl.llm.local.attention import Attention
from disticl.llm.local.decoder import Decoder
from disticl.llm.local.lanes import side_by_side
from disticl.llm.local.layout import Segment, lay_out
from disticl.llm.local.tokens import Request, Tokens, common_prefix

_HEAD_ROWS = 256  # bounds the logits held at once
_LANE_REQUESTS = 8  # with fewer, the halves would take too unequal times


class PackedScorer:
    def __init__(self, decoder: Decoder, token_budget: int) -> None:
        self._decoder = decoder
        self.token_budget = token_budget

    def score(
        self, requests: Sequence[Request], with_context: bool
    ) -> Iterator[tuple[int, Scores, float]]:
        """Yield a request's position, its labels' log-probabilities, and if asked its context's."""
        # Sorted, each prompt follows the one with which it shares the longest prefix.
        waiting = sorted(range(len(requests)), key=lambda i: requests[i].context, reverse=True)
        if self._decoder.device.type == "cpu" and torch.get_num_threads() > 1:
            halves = _halves(requests, waiting, share=not with_context)
            if min(map(len, halves)) >= _LANE_REQUESTS:
                return side_by_side([self._lane(requests, own, with_context, 2) for own in halves])
        return self._lane(requests, waiting, with_context)

    def _lane(
        self, requests: Sequence[Request], waiting: list[int], with_context: bool, lanes: int = 1
    ) -> Iterator[tuple[int, Scores, float]]:
        """The lanes share the token budget, so a batch takes as long and as much memory."""
        previous: Tokens = ()
        past: list[Tensor | None] = [None] * len(self._decoder.layers)
        while waiting:
            batch, segments = self._take(
                requests, waiting, previous, not with_context, self.token_budget // lanes
            )
            try:
                results, past = self._run(
                    [requests[i] for i in batch], segments, past, with_context
                )
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise DisticlError(OUT_OF_MEMORY) from None
                self.token_budget = sum(len(segment.tokens) for segment in segments) // 2
                continue
            previous = requests[batch[-1]].context
            del waiting[-len(batch) :]
            for position, (labels, context) in zip(batch, results, strict=True):
                yield position, labels, context

    def _take(
        self,
        requests: Sequence[Request],
        waiting: list[int],
        previous: Tokens,
        share: bool,
        budget: int,
    ) -> tuple[list[int], list[Segment]]:
        batch: list[int] = []
        segments = []
        tokens = 0
        for position in reversed(waiting):
            segment = lay_out(requests[position], previous if share else ())
            tokens += len(segment.tokens)
            if batch and tokens > budget:
                break
            batch.append(position)
            segments.append(segment)
            previous = requests[position].context
        return batch, segments

    @torch.inference_mode()
    def _run(
        self,
        requests: list[Request],
        segments: list[Segment],
        past: list[Tensor | None],
        with_context: bool,
    ) -> tuple[list[tuple[Scores, float]], list[Tensor | None]]:
        starts = [0 if with_context else segment.context - 1 for segment in segments]
        hidden, past = self._forward(segments, starts, past)

        rows: list[int] = []
        targets: list[int] = []
        lengths = []  # per request: of each label, then of the context
        offset = 0
        for request, segment, start in zip(requests, segments, starts, strict=True):
            spans = list(zip(segment.paths, request.labels, strict=True))
            spans.append((list(range(start, segment.context - 1)), request.context[start + 1 :]))
            for keys, tokens in spans:
                rows += [offset + key - start for key in keys]
                targets += tokens
                lengths.append(len(tokens))
            offset += segment.keys - start

        values = self._log_probabilities(hidden, rows, targets)
        span_of = np.repeat(np.arange(len(lengths)), lengths)
        sums = np.bincount(span_of, values, len(lengths)).reshape(len(requests), -1)
        return [(row[:-1].astype(np.float64), float(row[-1])) for row in sums], past

    def _forward(
        self, segments: list[Segment], starts: list[int], past: list[Tensor | None]
    ) -> tuple[Tensor, list[Tensor | None]]:
        """The final hidden states from each segment's `start` on, and the new keys and values."""
        decoder, device = self._decoder, self._decoder.device
        tokens = torch.tensor([token for s in segments for token in s.tokens], device=device)
        positions = torch.cat([s.positions[s.shared :] for s in segments]).to(device)
        wanted = torch.cat(
            [torch.arange(s.shared, s.keys) >= at for s, at in zip(segments, starts, strict=True)]
        ).to(device)
        rotation = decoder.rotation(positions) if decoder.rotation else None
        attentions = {
            window: Attention(decoder, segments, [s.shared for s in segments], window)
            for window in {layer.window for layer in decoder.layers}
        }

        x = decoder.embed(tokens, positions)
        present: list[Tensor | None] = []
        for layer, earlier in zip(decoder.layers, past, strict=True):
            qkv = decoder.project(layer, x, rotation)
            attention = attentions[layer.window]
            if layer is decoder.layers[-1]:  # nothing reads the other tokens' outputs
                attention, x = Attention(decoder, segments, starts, layer.window), x[wanted]
            mixed, keys_and_values = attention(qkv, earlier)
            present.append(keys_and_values)
            layer.finish(x, mixed)
        return decoder.norm(x), present

    def _log_probabilities(self, hidden: Tensor, rows: list[int], targets: list[int]) -> Scores:
        row, target = torch.tensor([rows, targets], device=hidden.device)
        values = hidden.new_empty(len(rows))
        for start in range(0, len(hidden), _HEAD_ROWS):
            table = self._decoder.head(hidden[start : start + _HEAD_ROWS]).log_softmax(-1)
            here = (row >= start) & (row < start + _HEAD_ROWS)
            values[here] = table[row[here] - start, target[here]]
        return values.cpu().double().numpy()


def _halves(requests: Sequence[Request], order: list[int], share: bool) -> list[list[int]]:
    """Cut the order where both parts have equally many tokens to compute."""
    contexts = [(), *(requests[i].context for i in order)]
    new = [len(own) - share * common_prefix(own, before) + 1 for before, own in pairwise(contexts)]
    middle = int(np.searchsorted(np.cumsum(new), sum(new) / 2))
    return [order[:middle], order[middle:]]
