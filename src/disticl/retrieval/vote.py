"""The neighbours' vote, and its interpolation with a model's probabilities."""

import numpy as np

from disticl.arrays import Doubles, Floats, Ints

WEIGHTS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
_FLOOR = 0.01  # keeps one surprise from deciding the choice of a weight


def vote(labels: Ints, distances: Floats, classes: int) -> Doubles:
    """Class probabilities for one query, in which a neighbour weighs exp(-distance)."""
    if not len(labels):
        return np.full(classes, 1 / classes)
    weights = np.exp(distances.min() - distances.astype(np.float64))
    probabilities: Doubles = np.bincount(labels, weights, classes) / weights.sum()
    return probabilities


def interpolate(model: Doubles, voted: Doubles, weight: float | Doubles) -> Doubles:
    """kNN-Per's rule: the vote counts `weight`, which the paper calls λ, and the model the rest."""
    return weight * voted + (1 - weight) * model


def choose_weight(model: Doubles, voted: Doubles, labels: Ints) -> float:
    """The weight under which held-out labels are likeliest, or a half if there are none.

    On the few rows at hand, the likelihood varies much less by chance than the accuracy does.
    """
    if not len(labels):
        return 0.5
    right = np.arange(len(labels)), labels
    fits = [np.log(interpolate(model[right], voted[right], w) + _FLOOR).sum() for w in WEIGHTS]
    return WEIGHTS[int(np.argmax(fits))]
