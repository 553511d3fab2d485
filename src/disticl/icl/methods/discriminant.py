"""Turn a linear model's scores into calibrated probabilities, knowing only their moments."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax

from disticl.arrays import Doubles

_SHARPNESS = np.geomspace(0.01, 1, 25)
_DRAWS = 2000
_WRONG = 0.02  # the share of labels taken to be random: real scores have heavier tails than normal


@dataclass(frozen=True)
class Discriminant:
    """The largest score alone would seldom name a class between two others, such as three stars."""

    slopes: Doubles  # [scores, classes]
    offsets: Doubles  # -inf for a class of which nothing is known

    @classmethod
    def fit(cls, shares: Doubles, centres: Doubles, within: Doubles) -> Self:
        """For scores that are normal about their class's row of `centres`, with one covariance."""
        known = np.flatnonzero(shares)
        priors = np.log(shares, out=np.full(len(shares), -np.inf), where=shares > 0)
        within = within + (1e-9 * np.trace(within) + 1e-30) * np.eye(len(within))
        slopes = np.linalg.solve(within, centres.T)
        offsets = -(centres * slopes.T).sum(1) / 2

        rng = np.random.default_rng(0)
        labels = rng.choice(len(known), _DRAWS, p=shares[known])
        noise = rng.standard_normal((_DRAWS, len(within))) @ np.linalg.cholesky(within).T
        evidence = ((centres[known[labels]] + noise) @ slopes + offsets)[:, known]
        targets = (1 - _WRONG) * np.eye(len(known))[labels] + _WRONG * shares[known]
        fits = [
            (targets * log_softmax(own * evidence + priors[known], axis=1)).sum()
            for own in _SHARPNESS
        ]
        sharpness = _SHARPNESS[int(np.argmax(fits))]
        return cls(sharpness * slopes, sharpness * offsets + priors)

    def probabilities(self, scores: Doubles) -> Doubles:
        return np.asarray(softmax(scores @ self.slopes + self.offsets, axis=1))


def positive(matrix: Doubles) -> Doubles:
    """The nearest matrix that could be a covariance."""
    values, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * values.clip(0) @ axes.T)
