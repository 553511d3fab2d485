"""The neighbours' vote."""

import numpy as np
from numpy.typing import NDArray

from disticl.arrays import Floats, Ints


def vote(labels: Ints, distances: Floats, classes: int) -> NDArray[np.float64]:
    """Class probabilities for one query, in which a neighbour weighs exp(-distance)."""
    if not len(labels):
        return np.full(classes, 1 / classes)
    weights = np.exp(distances.min() - distances.astype(np.float64))
    probabilities: NDArray[np.float64] = np.bincount(labels, weights, classes) / weights.sum()
    return probabilities
