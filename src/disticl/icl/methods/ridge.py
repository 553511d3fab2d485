"""A linear classifier from the clients' summed statistics, calibrated by the same sums."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax

from disticl.arrays import Doubles, Floats
from disticl.clients.privacy import COUNT_SHARE, FEATURE_SHARE, Whitening
from disticl.clients.statistics import Statistics
from disticl.storage import read_arrays, write_arrays

_PENALTIES = np.logspace(-4, 3, 36)  # times the number of rows
_SHARPNESS = np.geomspace(0.1, 100, 61)
_DRAWS = 4000


@dataclass(frozen=True)
class Ridge:
    """The scores estimate the one-hot label. The probabilities are their softmax, sharpened."""

    weights: Doubles  # [width, classes]
    bias: Doubles  # -inf for a class of which nothing is known
    sharpness: float
    whitening: Whitening | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # what it was made from and for

    def scores(self, features: Floats) -> Doubles:
        x = self.whitening(features) if self.whitening else features
        return np.asarray(x @ self.weights + self.bias)

    def probabilities(self, features: Floats) -> Doubles:
        return np.asarray(softmax(self.sharpness * self.scores(features), axis=1))

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {"weights": self.weights, "bias": self.bias}
        arrays |= {"public": self.whitening.public} if self.whitening else {}
        write_arrays(path, "ridge", arrays, sharpness=self.sharpness, facts=self.facts)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, notes = read_arrays(path, "ridge")
        whitening = Whitening(arrays["public"]) if "public" in arrays else None
        return cls(arrays["weights"], arrays["bias"], notes["sharpness"], whitening, notes["facts"])


def fit_ridge(total: Statistics) -> Ridge:
    """Exactly the pooled rows' ridge regression on standardised features.

    The penalty is chosen by generalised cross-validation. Without any row, all classes are equal.
    """
    assert total.products is not None
    rows, known = total.counts.sum(), total.counts > 0
    if not rows:
        return Ridge(np.zeros(total.sums.T.shape), np.zeros(len(known)), 1.0, facts={"rows": 0})
    shares, mean = total.counts / rows, total.sums.sum(0) / rows
    covariance = total.products / rows - np.outer(mean, mean)
    variance = np.diag(covariance)
    spread = np.sqrt(np.where(variance > 1e-12 * mean**2 + 1e-30, variance, np.inf))
    eigenvalues, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    eigenvalues = eigenvalues.clip(0)[:, None]
    # The labels' covariance with the standardised features, along each principal axis.
    cross = axes.T @ ((total.sums / rows - np.outer(shares, mean)) / spread).T
    labels = np.diag(shares) - np.outer(shares, shares)

    shrunk = eigenvalues + _PENALTIES
    leverages = (1 + (eigenvalues / shrunk).sum(0)) / rows
    explained = ((cross**2).sum(1, keepdims=True) * (shrunk + _PENALTIES) / shrunk**2).sum(0)
    errors = (np.trace(labels) - explained) / np.maximum(1 - leverages, 1e-9) ** 2
    best = len(errors) - 1 - int(errors[::-1].argmin())  # of equals, the most cautious
    solution = cross / shrunk[:, [best]]
    weights = axes @ solution / spread[:, None]

    # Had a row been left out, its score would be about (score - leverage × label) / (1 - leverage).
    leverage = min(leverages[best], 1 - 1e-6)
    with_label, with_itself = cross.T @ solution, solution.T @ (eigenvalues * solution)
    held_with_label = (with_label - leverage * labels) / (1 - leverage)
    held = (with_itself - 2 * leverage * with_label + leverage**2 * labels) / (1 - leverage) ** 2
    among = np.ix_(known, known)
    sharpness = _sharpness(shares[known], held_with_label[among], held[among])
    facts = {"rows": int(rows), "penalty": float(rows * _PENALTIES[best])}
    return Ridge(weights, np.where(known, shares - mean @ weights, -np.inf), sharpness, None, facts)


def fit_private(total: Statistics, whitening: Whitening) -> Ridge:
    """Least squares on a text's products with the classes' noisy means.

    Σxxᵀ would need far more noise, so the public texts supply the covariance of those products.
    """
    deviation = np.sqrt(total.noise)
    counts = np.maximum(total.counts, max(1, deviation / COUNT_SHARE))
    shares, mean = counts / counts.sum(), total.sums.sum(0) / counts.sum()
    directions = total.sums / counts[:, None] - mean  # [classes, width]
    overlaps = directions @ directions.T
    centring = np.eye(len(counts)) / counts - 1 / counts.sum()
    noise = len(mean) * (deviation / FEATURE_SHARE) ** 2 * centring.T @ centring
    centres = _positive(overlaps - noise)  # of the products, for each class
    between = centres.T @ (shares[:, None] * centres)

    seen = np.cov(whitening(whitening.public) @ directions.T, rowvar=False).reshape(overlaps.shape)
    # The public texts are few and may be of another kind, so their covariance only counts half.
    even = overlaps * np.trace(seen) / max(np.trace(overlaps), 1e-30)
    covariance = between + _positive((seen + even) / 2 - between) + 0.05 * even
    cross = centres.T * shares
    solution = np.linalg.pinv(covariance, 1e-9, hermitian=True) @ cross
    weights, explained = directions.T @ solution, cross.T @ solution
    sharpness = _sharpness(shares, explained, explained)
    return Ridge(
        weights, shares - mean @ weights, sharpness, whitening, {"rows": round(counts.sum())}
    )


def _positive(matrix: Doubles) -> Doubles:
    """The nearest matrix that could be a covariance."""
    values, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * values.clip(0) @ axes.T)


def _sharpness(shares: Doubles, with_label: Doubles, covariance: Doubles) -> float:
    """The one under which labels are likeliest, if each class's scores are normally distributed.

    `with_label` is the covariance of the one-hot label with the scores of unseen texts.
    """
    offsets = with_label / shares[:, None]
    values, axes = np.linalg.eigh(covariance - offsets.T @ with_label)
    rng = np.random.default_rng(0)
    labels = rng.choice(len(shares), _DRAWS, p=shares)
    noise = rng.standard_normal((_DRAWS, len(shares))) @ (axes * np.sqrt(values.clip(0)) @ axes.T)
    scores, right = shares + offsets[labels] + noise, (np.arange(_DRAWS), labels)
    # A label in a thousand is taken to be wrong, or classes that never mix would give certainty.
    fits = [
        0.999 * (odds := log_softmax(own * scores, axis=1))[right].mean() + 0.001 * odds.mean()
        for own in _SHARPNESS
    ]
    return float(_SHARPNESS[int(np.argmax(fits))])
