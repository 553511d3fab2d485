"""The fast path of generation: a batch that a new prompt joins whenever a text ends.

One step reads the weights once, for the next token of each text and the whole of each newcomer.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch

from disticl.llm.local.decoder import Decoder
from disticl.llm.local.greedy import Ends, likeliest, shared_length
from disticl.llm.local.kv_cache import Attend, KVCache
from disticl.llm.local.tokens import Tokens

_CPU_ROWS, _GPU_ROWS = 96, 512
_CPU_BYTES = 1 << 30  # for keys and values; a CPU gives no error to recover from


@dataclass
class _Text:
    position: int
    own: Tokens  # the prompt after the common prefix
    new: list[int] = field(default_factory=list)

    @property
    def stored(self) -> int:
        """The newest token has not been read yet."""
        return len(self.own) + len(self.new) - 1


@dataclass(frozen=True)
class _Part:
    tokens: Sequence[int]
    positions: Sequence[int]
    attend: Attend
    outputs: int  # how many of the last tokens predict one


class RollingGenerator:
    spread = 1.5  # every slot is as long as the longest text

    def __init__(self, decoder: Decoder, token_budget: int) -> None:
        self._decoder = decoder
        self._token_budget = token_budget
        zero = torch.zeros(1, dtype=torch.long, device=decoder.device)
        qkv = decoder.layers[0].qkv(decoder.embed(zero, zero))
        self._width = qkv.shape[1] // (decoder.heads + 2 * decoder.kv_heads)

    def rows(self, prompts: Sequence[Tokens], max_tokens: int) -> int:
        decoder = self._decoder
        length = max(map(len, prompts)) - shared_length(prompts) + max_tokens
        numbers = length * len(decoder.layers) * 2 * decoder.kv_heads * self._width
        most, room = _CPU_ROWS, _CPU_BYTES
        if decoder.device.type == "cuda":
            torch.cuda.empty_cache()
            most, room = _GPU_ROWS, torch.cuda.mem_get_info(decoder.device)[0] // 2
        return max(1, min(most, room // (numbers * decoder.attention_dtype.itemsize)))

    @torch.inference_mode()
    def run(
        self, prompts: Sequence[Tokens], max_tokens: int, ends: Ends, rows: int
    ) -> Iterator[tuple[int, list[int]]]:
        shared = shared_length(prompts)
        length = max(map(len, prompts)) - shared + max_tokens
        cache = KVCache(self._decoder, self._width, shared, rows, length)
        if shared:
            self._step([_Part(prompts[0][:shared], range(shared), cache.reading(None, shared), 1)])
        # Longest first: their texts tend to be long too, and would keep a thin batch running.
        waiting = deque(_Text(i, prompt[shared:]) for i, prompt in enumerate(prompts))
        active: list[_Text] = []  # in the order of their slots
        while waiting or active:
            parts = [self._next_tokens(active, cache, shared)] if active else []
            budget = self._token_budget
            while waiting and len(active) < rows and budget > 0:
                text = waiting.pop()
                attend = cache.reading(len(active), len(text.own))
                parts.append(_Part(text.own, range(shared, shared + len(text.own)), attend, 1))
                active.append(text)
                budget -= len(text.own)
            for text, token in zip(active, self._step(parts), strict=True):
                text.new.append(token)
            for slot, text in reversed(list(enumerate(active))):
                if len(text.new) == max_tokens or ends(text.new[-1]):
                    last = active.pop()
                    if last is not text:
                        cache.move(len(active), slot, last.stored)
                        active[slot] = last
                    yield text.position, text.new

    def _next_tokens(self, active: list[_Text], cache: KVCache, shared: int) -> _Part:
        lengths = [text.stored for text in active]
        tokens = [text.new[-1] for text in active]
        return _Part(tokens, [shared + n for n in lengths], cache.writing(lengths), len(active))

    def _step(self, parts: list[_Part]) -> list[int]:
        decoder, sizes = self._decoder, [len(part.tokens) for part in parts]
        tokens = torch.tensor([t for part in parts for t in part.tokens], device=decoder.device)
        positions = tokens.new_tensor([p for part in parts for p in part.positions])
        rotation = decoder.rotation(positions) if decoder.rotation else None
        x = decoder.embed(tokens, positions)
        for number, layer in enumerate(decoder.layers):
            pieces = zip(parts, decoder.project(layer, x, rotation).split(sizes), strict=True)
            layer.finish(x, torch.cat([part.attend(number, qkv) for part, qkv in pieces]).float())
        last = [rows[-part.outputs :] for part, rows in zip(parts, x.split(sizes), strict=True)]
        return likeliest(decoder.head(decoder.norm(torch.cat(last))))
