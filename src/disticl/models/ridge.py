"""A linear classifier from the clients' summed statistics, calibrated by the same sums."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from disticl.arrays import Doubles, Floats
from disticl.models.discriminant import Discriminant, positive
from disticl.models.privacy import COUNT_SHARE, FEATURE_SHARE, Whitening
from disticl.models.statistics import Statistics
from disticl.storage import read_arrays, write_arrays

_PENALTIES = np.logspace(-4, 3, 36)  # times the number of rows
# The public texts are few and may be of another kind, so each direction gets more variance.
_UNLIKE_PUBLIC = 0.3


@dataclass(frozen=True)
class Ridge:
    """Without privacy, the scores estimate the one-hot label."""

    weights: Doubles  # [width, classes]
    bias: Doubles
    discriminant: Discriminant
    whitening: Whitening | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # what it was made from and for

    def scores(self, features: Floats) -> Doubles:
        x = self.whitening(features) if self.whitening else features
        return np.asarray(x @ self.weights + self.bias)

    def predict_proba(self, features: Floats) -> Doubles:
        return self.discriminant.probabilities(self.scores(features))

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {"weights": self.weights, "bias": self.bias} | vars(
            self.discriminant
        )
        arrays |= {"public": self.whitening.public} if self.whitening else {}
        write_arrays(path, "ridge", arrays, facts=self.facts)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, notes = read_arrays(path, "ridge")
        whitening = Whitening(arrays["public"]) if "public" in arrays else None
        discriminant = Discriminant(arrays["slopes"], arrays["offsets"])
        return cls(arrays["weights"], arrays["bias"], discriminant, whitening, notes["facts"])


def fit_total(total: Statistics, whitening: Whitening | None = None) -> Ridge:
    """`whitening` is that of private statistics."""
    return fit_private(total, whitening) if whitening else fit_ridge(total)


def fit_ridge(total: Statistics) -> Ridge:
    """Exactly the pooled rows' ridge regression on standardised features.

    The penalty is chosen by generalised cross-validation. Without any row, all classes are equal.
    """
    assert total.products is not None
    rows, zeros = total.counts.sum(), np.zeros_like(total.counts)
    if not rows:
        equal = Discriminant(np.diag(zeros), zeros)
        return Ridge(np.zeros(total.sums.T.shape), zeros, equal, facts={"rows": 0})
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

    # Had a row been left out, its score would be about (score - leverage × label) / (1 - leverage),
    # both less their means.
    leverage = min(leverages[best] - 1 / rows, 1 - 1e-6)
    with_label, with_itself = cross.T @ solution, solution.T @ (eigenvalues * solution)
    held_with_label = positive(with_label - leverage * labels) / (1 - leverage)
    held = (with_itself - 2 * leverage * with_label + leverage**2 * labels) / (1 - leverage) ** 2
    centres = held_with_label / np.where(shares > 0, shares, np.inf)[:, None]
    floor = 0.1 * np.trace(positive(held)) / np.count_nonzero(shares) * np.eye(len(shares))
    within = positive(held - centres.T @ held_with_label) + floor
    facts = {"rows": int(rows), "penalty": float(rows * _PENALTIES[best])}
    discriminant = Discriminant.fit(shares, shares + centres, within)
    return Ridge(weights, shares - mean @ weights, discriminant, None, facts)


def fit_private(total: Statistics, whitening: Whitening) -> Ridge:
    """The scores are a text's products with the classes' noisy means.

    Σxxᵀ would need far more noise, so the public texts supply the covariance of those products.
    """
    counts = np.maximum(total.counts, max(1, np.sqrt(total.noise) / COUNT_SHARE))
    rows, noise = counts.sum(), total.noise / FEATURE_SHARE**2
    shares, mean = counts / rows, total.sums.sum(0) / rows
    centring = np.diag(1 / counts) - 1 / rows
    directions = centring.T @ total.sums  # [classes, width]
    overlaps = directions @ directions.T

    # The noise and the sampling of rows overlap with themselves, as they will with no new text.
    noise_along = noise * centring.T @ centring  # in each coordinate
    chance = len(mean) * noise_along + centring.T @ (counts[:, None] * centring)
    centres = positive(overlaps - chance)  # of the scores, for each class
    bias = len(mean) * noise * centring.sum(0) / rows - directions @ mean
    signal, blur = np.diag(centres), np.diag(noise_along)
    doubt = shares @ (signal + np.diag(chance)) * blur + shares @ blur * signal  # of those centres

    seen = np.cov(whitening(whitening.public) @ directions.T, rowvar=False).reshape(overlaps.shape)
    even = overlaps * np.trace(seen) / max(np.trace(overlaps), 1e-30)
    within = positive(seen - centres.T @ (shares[:, None] * centres))
    discriminant = Discriminant.fit(
        shares, centres, within + _UNLIKE_PUBLIC * even + 3 * np.diag(doubt)
    )
    return Ridge(directions.T, bias, discriminant, whitening, {"rows": round(rows)})
