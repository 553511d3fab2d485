"""A ridge model of one site's rows, on TF-IDF of tokens and token pairs beside the embedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from disticl.arrays import Doubles, Floats, Ints
from disticl.models.feature_kinds import Encoded
from disticl.models.tokens import PRIME

BUCKETS = 2**20
HEAD = 24  # the first tokens, often a title, count a second time under terms of their own
PAIR_FACTOR, KIND_FACTORS = 1_000_003, (48_271, 69_621, 16_807, 630_360_016)

_PENALTY = 1.0  # choosing it for each site did worse on training rows
_MOST_EXACT = 2500  # rows; more are left out in folds, since the exact way is cubic
_MOST_WEIGHTS = 2**23  # so a large site with many labels keeps only its commonest terms
_MOST_STEPS, _TOLERANCE = 60, 1e-2


def terms_of(ids: Ints) -> Ints:
    """The buckets of a text's tokens and pairs of tokens, and of those in its head, once each."""
    pairs = ((ids[:-1] + 1) * PAIR_FACTOR + ids[1:]) % PRIME
    kinds = ids, pairs, ids[:HEAD], pairs[: HEAD - 1]
    hashed = [(kind + 1) * factor % PRIME for kind, factor in zip(kinds, KIND_FACTORS, strict=True)]
    return np.unique(np.concatenate(hashed) % BUCKETS)


@dataclass(frozen=True)
class WordModel:
    terms: Ints  # the buckets that have weights, ascending
    idf: Floats  # of those, and last of any other
    term_weights: Floats  # [terms, classes]
    vector_weights: Floats  # [width, classes]

    def scores(self, rows: Encoded) -> Floats:
        table = _tf_idf([*map(terms_of, rows.tokens)], self.terms, self.idf)
        return np.asarray(table @ self.term_weights + rows.embeddings @ self.vector_weights)

    @classmethod
    def fit(cls, rows: Encoded, labels: Ints, classes: int) -> tuple[Self, Ints, Floats]:
        """With the rows that it scored as if they were left out, and those scores."""
        found = [*map(terms_of, rows.tokens)]
        frequencies = np.bincount(np.concatenate(found), minlength=BUCKETS)
        commonest = np.argsort(-frequencies, kind="stable")[: _MOST_WEIGHTS // classes]
        terms = np.sort(commonest[frequencies[commonest] > 0])
        idf = (1 + np.log((1 + len(rows)) / (1 + np.append(frequencies[terms], 1)))).astype(
            np.float32
        )
        table, vectors = _tf_idf(found, terms, idf), rows.embeddings
        targets = np.eye(classes, dtype=np.float32)[labels]
        solve = _exactly if len(rows) <= _MOST_EXACT else _in_folds
        dual, scored, scores = solve(table, vectors, targets)
        return cls(terms, idf, table.T @ dual, vectors.T @ dual), scored, scores


def _tf_idf(found: Sequence[Ints], terms: Ints, idf: Floats) -> sparse.csr_array:
    """At length 1, to which the terms without a weight count too."""
    columns = np.full(BUCKETS, len(terms), np.int32)
    columns[terms] = np.arange(len(terms))
    places, starts = columns[np.concatenate(found)], np.cumsum([0, *map(len, found)])
    values = idf[places]
    table = sparse.csr_array((values, places, starts), (len(found), len(idf)))
    lengths = np.sqrt(
        sparse.csr_array((values**2, places, starts), table.shape) @ np.ones_like(idf)
    )
    table.data /= np.repeat(lengths, np.diff(starts))
    return table[:, :-1]


def _exactly(
    table: sparse.csr_array, vectors: Floats, targets: Floats
) -> tuple[Floats, Ints, Floats]:
    kernel: Doubles = ((table @ table.T).toarray() + vectors @ vectors.T).astype(np.float64)
    inverse = np.linalg.inv(kernel + _PENALTY * np.eye(len(kernel)))
    dual = inverse @ targets
    scores = targets - dual / np.diag(inverse)[:, None]
    return dual.astype(np.float32), np.arange(len(kernel)), scores.astype(np.float32)


def _in_folds(
    table: sparse.csr_array, vectors: Floats, targets: Floats
) -> tuple[Floats, Ints, Floats]:
    """A fold is at most a tenth of the rows. Only `_MOST_EXACT` rows are scored."""
    scored = np.random.default_rng(0).permutation(len(targets))[:_MOST_EXACT]
    transposed, scores = table.T.tocsr(), []

    def kernel(dual: Floats) -> Floats:
        return np.asarray(table @ (transposed @ dual) + vectors @ (vectors.T @ dual))

    def solve(kept: Floats, dual: Floats) -> Floats:
        """Conjugate gradients for all classes at once, on the rows where `kept` is 1."""
        residual = kept * (targets - kernel(dual)) - _PENALTY * dual
        direction, squares = residual.copy(), np.einsum("ij,ij->j", residual, residual)
        for _ in range(_MOST_STEPS):
            if squares.sum() < _TOLERANCE**2 * len(targets):
                break
            image = kept * kernel(direction) + _PENALTY * direction
            step = squares / np.maximum(np.einsum("ij,ij->j", direction, image), 1e-30)
            dual += step * direction
            residual -= step * image
            before, squares = squares, np.einsum("ij,ij->j", residual, residual)
            direction *= squares / np.maximum(before, 1e-30)
            direction += residual
        return dual

    for fold in np.array_split(scored, -(-10 * len(scored) // len(targets))):
        kept = np.ones((len(targets), 1), np.float32)
        kept[fold] = 0
        dual = solve(
            kept, np.zeros_like(targets)
        )  # from nothing, or the fold's labels would linger
        scores.append(kernel(dual)[fold])
    return solve(np.ones_like(kept), dual), scored, np.vstack(scores)
