"""`ridge` answers where it is sure. Elsewhere a helper joins it: the examples' vote, or an LLM."""

from dataclasses import dataclass

import numpy as np

from disticl.arrays import Doubles, Ints
from disticl.retrieval.vote import choose_weight, interpolate

_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0)  # of the queries, to ask examples for
_TOLERANCE = 0.002  # of accuracy, given up for fewer examples


@dataclass(frozen=True)
class Cascade:
    threshold: float = 0.0  # a top probability below it is unsure
    weight: float = 0.0  # of the helper

    def unsure(self, odds: Doubles) -> np.ndarray:
        return np.asarray(odds.max(axis=1) < self.threshold)

    def blend(self, odds: Doubles, helped: Doubles) -> Doubles:
        """For the unsure queries. Where an LLM named no label, ridge's answer stands."""
        return interpolate(
            odds, helped, np.where(helped.any(axis=1, keepdims=True), self.weight, 0.0)
        )


def choose_cascade(odds: Doubles, helped: Doubles, labels: Ints) -> Cascade:
    """The lowest threshold that is about as accurate on these proxy texts as any."""
    sureness = np.append(np.sort(odds.max(axis=1)), 2.0)
    tried, accuracies = [Cascade()], [(odds.argmax(axis=1) == labels).mean()]
    for share in _SHARES:
        threshold = float(sureness[round(share * len(odds))])
        unsure, answers = Cascade(threshold).unsure(odds), odds.copy()
        tried.append(
            Cascade(threshold, choose_weight(odds[unsure], helped[unsure], labels[unsure]))
        )
        answers[unsure] = tried[-1].blend(odds[unsure], helped[unsure])
        accuracies.append((answers.argmax(axis=1) == labels).mean())
    return tried[int(np.argmax(np.array(accuracies) >= max(accuracies) - _TOLERANCE - 1e-9))]
