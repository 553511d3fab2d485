"""The Gaussian noise that makes a total differentially private for each row, from OpenDP.

Adding or removing a row moves each sum that a site sends by at most 1. A round's budget is 1/σ² of
one Gaussian mechanism with its (ε, δ). An exchange with a share s of the budget has noise of
variance σ²/s, and exchanges whose shares add up to 1 are together as private as that mechanism,
even where a share depends on earlier totals (Feldman and Zrnic, 2021).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from disticl.base.arrays import Ints
from disticl.base.errors import DisticlError

COUNT_SHARE = 0.2  # of a row's length; the features have the rest
FEATURE_SHARE = (1 - COUNT_SHARE**2) ** 0.5 * (1 - 1e-6)  # with room for rounding in the sums
WHOLE_BUDGET = 10_000  # shares are whole numbers of this, so that every machine adds them alike
_MOST_NOISE = 1e4

Sampler = Callable[[float, int], Ints]  # draws that many whole numbers with that deviation


@dataclass(frozen=True)
class Privacy:
    """A round is (ε, δ)-private for each row, even if `colluding` sites reveal their noise."""

    epsilon: float
    delta: float
    colluding: int = 1

    def site_variance(self, share: int, sites: int) -> float:
        """Return the variance of the noise that each of `sites` sites adds to an exchange."""
        if sites <= self.colluding:
            raise DisticlError(
                f"a private total needs more sites than the {self.colluding} that may collude, "
                f"and this one has {sites}"
            )
        whole = noise_scale(self.epsilon, self.delta) ** 2
        return whole * WHOLE_BUDGET / share / (sites - self.colluding)


@cache
def noise_scale(epsilon: float, delta: float) -> float:
    """Return the least deviation for which OpenDP proves (ε, δ) at a sensitivity of 1."""
    import opendp.prelude as dp

    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T=float, nan=False)), dp.l2_distance(T=float)

    def mechanism(scale: float) -> Any:
        gaussian = dp.m.make_gaussian(*space, scale=scale)
        return dp.c.make_fix_delta(dp.c.make_zCDP_to_approxDP(gaussian), delta)

    bounds = 0.01, _MOST_NOISE
    return float(dp.binary_search_param(mechanism, 1.0, (epsilon, delta), bounds=bounds))


def integer_noise(deviation: float, count: int) -> Ints:
    """Draw `count` whole numbers from the discrete Gaussian, by OpenDP's exact sampler."""
    import opendp.prelude as dp

    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T=float)
    return np.array(dp.m.make_gaussian(*space, scale=deviation)([0] * count), np.int64)
