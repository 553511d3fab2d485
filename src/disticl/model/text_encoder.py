"""From texts to vectors, whatever runs the network: the cache, batches, windows and warnings."""

import hashlib
import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
from tokenizers import Encoding, Tokenizer

from disticl.base.arrays import Floats, Ints
from disticl.base.cache import Cache
from disticl.base.cuts import Cuts, Limit
from disticl.base.errors import DisticlError, TextError, print_warning
from disticl.model.language import MULTILINGUAL, unread_language_note
from disticl.model.windows import MOST_READ, UNLIKE_TEXTS, TokenIds, Window

_CACHE_VERSION = 2  # raise it whenever a text's vector changes, or stale ones will be reused
_CHUNK = 256  # texts that are tokenised at a time
_LONG_CHUNK = 32  # texts whose windows are embedded at a time
_ADDED_TOKENS = 8  # a text has at most this many more tokens than bytes

Item = TypeVar("Item", str, TokenIds)


class Network(Protocol):
    """A loaded encoder, in torch or in ONNX Runtime."""

    length: int  # the most tokens that it reads at once
    batch_limits: tuple[int, int]  # a batch's most tokens, and its most padding
    workers: int  # how many batches it can run at once

    def tokenise(self, texts: list[str]) -> tuple[list[TokenIds], int]:
        """Return all tokens of each text, and how many of the texts are mostly unknown words."""

    def embed_texts(self, texts: list[str], prefix: str) -> Floats:
        """Return a vector for the first window of each text."""

    def embed_tokens(self, windows: list[TokenIds]) -> Floats:
        """Return a vector for each window."""


class TextEncoder(ABC):
    """Embeds texts with a network that a subclass loads when it is first needed."""

    def __init__(
        self, name: str, revision: str, normalize: bool, prefixes: Sequence[str], whole_texts: bool
    ) -> None:
        """`prefixes` go before a query and before a passage, which is a client's example.

        With `whole_texts`, a text that is too long for the network is read in several windows.
        Without, only its first window is read.
        """
        self.name = name
        self.revision = revision
        self.normalize = normalize
        self.query_prefix, self.passage_prefix = prefixes
        self.whole_texts = whole_texts
        # Set this so that not even the rounding of a text's vector depends on the other texts.
        # No text then raises an error either, since a site that stops would show that it has it.
        self.one_at_a_time = False
        self._lock = threading.Lock()
        self._warned_of_unread = False
        self._cuts = Cuts(eager=10)

    @cached_property
    @abstractmethod
    def content(self) -> str:
        """A hash of the original's weights, tokenizer and settings, wherever they are kept."""

    @abstractmethod
    def plain_tokenizer(self) -> Tokenizer:
        """Return a new copy of the encoder's tokenizer."""

    @abstractmethod
    def _load(self) -> Network:
        """Load and check the network."""

    @abstractmethod
    def _stated_length(self) -> int:
        """Return the most tokens that the network reads, or 0 if only loading it can tell."""

    @abstractmethod
    def _cache_context(self) -> list[str]:
        """Return what tells this network's vectors from those of any other."""

    @cached_property
    def _model(self) -> Network:
        return self._load()

    @property
    def signature(self) -> str:
        """The revision, and a hash of any options but `whole_texts`."""
        options = [self.normalize, self.query_prefix, self.passage_prefix]
        digest = hashlib.sha256(json.dumps(options).encode()).hexdigest()[:16]
        return f"{self.revision}+{digest}" if any(options) else self.revision

    def embed(
        self,
        texts: Sequence[str],
        cache_dir: Path | None = None,
        place: Callable[[int], str] = lambda number: f"text {number + 1}",
        passages: bool = False,
    ) -> Floats:
        """Return a vector for each text. Equal texts are embedded once, and get equal vectors.

        `place` says where the text with a given number comes from, for messages. `passages` chooses
        the prefix for examples, not for queries. It warns of texts whose end is not read.
        """
        prefix = self.passage_prefix if passages else self.query_prefix
        with self._lock:  # a tokenizer serves one thread at a time
            past_window, past_limit = self._too_long(texts, prefix, cache_dir)
            in_windows = past_window if self.whole_texts else []
            vectors = self._vectors(texts, in_windows, prefix, cache_dir)
            self._warn_of_language(texts)
        cut = past_limit if self.whole_texts else past_window
        self._count_cuts(cut, len(texts), place, passages)
        faulty = np.flatnonzero(~np.isfinite(vectors).all(axis=1))
        if len(faulty):
            fault = (
                f"{place(int(faulty[0]))}: the encoder {self.name} gives NaN or infinity for "
                f"{texts[faulty[0]][:60]!r} ({len(faulty):,} in all)"
            )
            if not self.one_at_a_time:
                raise TextError(f"{fault}; use another encoder")
            print_warning(f"{fault}; such a vector counts as zero")
            vectors[faulty] = 0
        if self.normalize:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors

    def check(self) -> None:
        """Embed one text, so that a broken encoder is refused before any work."""
        if not self.embed(["a"], place=lambda _: "a test text").any():
            raise DisticlError(f"the encoder {self.name} gives no vector; use another encoder")

    @contextmanager
    def without_warnings(self) -> Iterator[None]:
        """Embed a check's texts, which are too long and in many languages on purpose."""
        warned = self._warned_of_unread
        self._warned_of_unread = True
        try:
            with Cuts().collecting():
                yield
        finally:
            self._warned_of_unread = warned

    def cache(self, cache_dir: Path | None, *marks: str) -> Cache:
        """Open the cache of vectors. `marks` name another: for a prefix, or for other facts."""
        context = [_CACHE_VERSION, *self._cache_context(), *filter(None, marks)]
        if self.one_at_a_time:
            context.append("one at a time")
        return Cache(cache_dir / "vectors" if cache_dir else None, context)

    def _vectors(
        self, texts: Sequence[str], in_windows: list[int], prefix: str, cache_dir: Path | None
    ) -> Floats:
        """Embed the texts at the positions `in_windows` whole, and the others' first windows.

        Each way has its own cache, so a short text's vector serves with and without `whole_texts`.
        """
        short = sorted(set(range(len(texts))) - set(in_windows))
        ways = [
            (short, "", self._stream, "texts"),
            (in_windows, "windows", self._stream_whole, "long texts"),
        ]
        vectors: dict[int, Floats] = {}
        for positions, mark, stream, unit in ways:
            if positions:
                cache = self.cache(cache_dir, prefix, mark)
                compute = partial(stream, prefix=prefix) if prefix else stream
                rows = cache.rows([texts[n] for n in positions], compute, "embedding", unit)
                vectors.update(zip(positions, rows, strict=True))
        return np.stack([vectors[n] for n in range(len(texts))])

    def _count_cuts(
        self, cut: list[int], text_count: int, place: Callable[[int], str], passages: bool
    ) -> None:
        """Warn, or add to a later warning, that the texts at the positions `cut` lost their end."""
        first = f" (the first is {place(cut[0])})" if cut and passages else ""
        if self.whole_texts:
            remedy = f"it reads about {MOST_READ:,} tokens of such a text{first}, so split them"
        else:
            remedy = f"it never reads the end of such a text{first}, since `whole_texts` is off"
        limit = Limit(f"the encoder {self.name}", "examples" if passages else "texts", remedy)
        self._cuts.add(limit, len(cut), text_count)

    def _too_long(
        self, texts: Sequence[str], prefix: str, cache_dir: Path | None
    ) -> tuple[list[int], list[int]]:
        """Return the positions of the texts longer than one window, and than all windows."""
        safe_bytes = self._stated_length() - len(prefix.encode()) - _ADDED_TOKENS
        unsure = [n for n, text in enumerate(texts) if len(text.encode()) > safe_bytes]
        if not unsure:
            return [], []
        # It is cached, or a site whose vectors are all in the cache would load the model for this.
        cache = self.cache(cache_dir, prefix, "overflows")
        overflows = partial(self._overflows, prefix=prefix)
        flags = np.stack(cache.rows([texts[n] for n in unsure], overflows, "measuring", "texts"))
        past_window, past_limit = (np.array(unsure)[column > 0].tolist() for column in flags.T)
        return past_window, past_limit

    def _overflows(self, texts: list[str], prefix: str) -> Iterator[tuple[int, Floats]]:
        """Yield each text's position, with 1 or 0 for being past one window and past all."""
        window = self._window(prefix)
        for start in range(0, len(texts), _CHUNK):
            chunk = [prefix + text for text in texts[start : start + _CHUNK]]
            counts = np.array([len(tokens) for tokens in self._model.tokenise(chunk)[0]])
            flags = np.column_stack([counts > window.length, counts > window.most_read])
            yield from enumerate(flags.astype(np.float32), start)

    def _window(self, prefix: str) -> Window:
        samples, _ = self._model.tokenise([prefix + text for text in UNLIKE_TEXTS])
        return Window.around(self._model.length, samples)

    def _stream(self, texts: list[str], prefix: str = "") -> Iterator[tuple[int, Floats]]:
        """Yield each text's position and the vector of its first window."""
        lengths: list[int] = []
        unread = 0
        for start in range(0, len(texts), _CHUNK):
            tokens, unread_in_chunk = self._model.tokenise(texts[start : start + _CHUNK])
            lengths += map(len, tokens)
            unread += unread_in_chunk
        self._warn_of_unread(unread, len(texts))
        yield from self._in_batches(partial(self._model.embed_texts, prefix=prefix), texts, lengths)

    def _stream_whole(self, texts: list[str], prefix: str = "") -> Iterator[tuple[int, Floats]]:
        """Yield each text's position and the vector that joins all of its windows."""
        window = self._window(prefix)
        unread = 0
        for start in range(0, len(texts), _LONG_CHUNK):
            chunk = [prefix + text for text in texts[start : start + _LONG_CHUNK]]
            tokens, unread_in_chunk = self._model.tokenise(chunk)
            unread += unread_in_chunk
            by_text = [window.split(ids) for ids in tokens]
            vectors = self._embed_windows([part for parts in by_text for part in parts])
            for position, parts in enumerate(by_text, start):
                of_parts = np.stack([vectors[tuple(part)] for part in parts])
                yield position, window.join(parts, of_parts)
        self._warn_of_unread(unread, len(texts))

    def _embed_windows(self, windows: list[TokenIds]) -> dict[tuple[int, ...], Floats]:
        """Return the vector of each different window, under its tokens."""
        different = list(dict.fromkeys(map(tuple, windows)))
        lengths = [len(tokens) for tokens in different]
        found = self._in_batches(self._model.embed_tokens, [*map(list, different)], lengths)
        return {different[position]: vector for position, vector in found}

    def _in_batches(
        self, embed: Callable[[list[Item]], Floats], items: list[Item], lengths: list[int]
    ) -> Iterator[tuple[int, Floats]]:
        """Yield the position and the vector of each text or window, given its count of tokens."""
        batches = [positions.tolist() for positions in self._batches(lengths)]
        inputs = ([items[n] for n in positions] for positions in batches)
        pool = ThreadPoolExecutor(self._model.workers)
        try:
            results = pool.map(embed, inputs) if self._model.workers > 1 else map(embed, inputs)
            for positions, vectors in zip(batches, results, strict=True):
                yield from zip(positions, vectors, strict=True)
        finally:
            pool.shutdown(cancel_futures=True)

    def _batches(self, lengths: list[int]) -> Iterator[Ints]:
        """Group the positions of texts with these token counts, like with like to save padding."""
        order = np.argsort(np.negative(lengths), kind="stable")
        most_tokens, most_padding = self._model.batch_limits
        sorted_lengths = np.minimum(lengths, self._model.length)[order]
        start = 0
        while start < len(order):
            coming = sorted_lengths[start : start + most_tokens]
            padding = coming[0] - coming
            fits = (coming.cumsum() <= most_tokens) & (padding.cumsum() <= most_padding)
            size = 1 if self.one_at_a_time else max(1, int(fits.sum()))
            yield order[start : start + size]
            start += size

    def _warn_of_language(self, texts: Sequence[str]) -> None:
        """Warn once if the encoder reads only English, and many of the texts are not English."""
        if self._warned_of_unread:
            return
        if note := unread_language_note(self.name, texts, self._count_tokens):
            self._warned_of_unread = True
            print_warning(note)

    def _count_tokens(self, words: list[str]) -> list[int]:
        return [len(encoding) for encoding in self._word_tokenizer.encode_batch_fast(words)]

    @cached_property
    def _word_tokenizer(self) -> Tokenizer:
        """A tokenizer that counts tokens without the network, which cached texts do not need."""
        tokenizer = self.plain_tokenizer()
        tokenizer.no_padding()
        return tokenizer

    def _warn_of_unread(self, unread: int, text_count: int) -> None:
        """Warn once that the tokenizer does not know most of `unread` of the texts."""
        if unread and not self._warned_of_unread:
            self._warned_of_unread = True
            print_warning(
                f"the encoder {self.name} cannot read most of {unread:,} of these {text_count:,} "
                f"texts, so their neighbours mean nothing; try a multilingual one, such as "
                + MULTILINGUAL
            )


def unknown_token(tokenizer: Tokenizer) -> int | None:
    """Return the token that stands for an unknown word, if the tokenizer has one."""
    name = getattr(tokenizer.model, "unk_token", None) or "<unk>"
    token: int | None = tokenizer.token_to_id(name)
    return token


def count_unread(encodings: Sequence[Encoding], unknown: int | None) -> int:
    """Count the texts of which most characters became `unknown`, the token for unknown words."""
    count = 0
    for encoding in encodings:
        if unknown in encoding.ids:
            sizes = np.array([end - start for start, end in encoding.offsets])
            if 2 * sizes[np.array(encoding.ids) == unknown].sum() > sizes.sum():
                count += 1
    return count


def padded(windows: list[TokenIds], padding: int) -> dict[str, Ints]:
    """Return a network's inputs for these windows, filled up on the right with `padding`."""
    lengths = np.array([len(tokens) for tokens in windows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.full(mask.shape, padding, np.int64)
    ids[mask] = np.concatenate(windows)
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
