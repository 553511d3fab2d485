"""What a run has measured so far, and the figures that follow from it."""

from dataclasses import dataclass, field
from statistics import median

import numpy as np

from .cases import Case
from .flops import Work
from .process import LM_EVAL, OPENICL, OURS
from .trial import Trial
from .workers.protocol import Reply

OURS_BY_PERPLEXITY = f"{OURS} (perplexity)"
_BY_PERPLEXITY = (OURS_BY_PERPLEXITY, OPENICL)


@dataclass
class Result:
    """One model on one case."""

    model: str
    case: Case
    labels: int
    work: Work
    trials: dict[str, Trial]
    rounds: dict[str, list[Reply]] = field(default_factory=dict)

    def queries(self, scorer: str) -> int:
        return len(self.rounds[scorer][0].scores)

    def times(self, scorer: str) -> list[float]:
        """Seconds per query in each round."""
        return [reply.seconds / len(reply.scores) for reply in self.rounds[scorer]]

    def seconds(self, scorer: str) -> float:
        return median(self.times(scorer))

    def peak_mib(self, scorer: str) -> float:
        return max(reply.peak_mib for reply in self.rounds[scorer])

    def speed(self, scorer: str) -> float:
        """How many times as fast as lm-eval it is, or as OpenICL under OpenICL's rule."""
        return self.seconds(OPENICL if scorer in _BY_PERPLEXITY else LM_EVAL) / self.seconds(scorer)

    def agreeing(self, scorer: str) -> int:
        exact = self._scores(OURS_BY_PERPLEXITY if scorer in _BY_PERPLEXITY else OURS)
        return int((exact.argmax(1) == self._scores(scorer).argmax(1)).sum())

    def difference(self, scorer: str) -> float:
        """The median, from our log-probabilities in fp32. Perplexities are on another scale."""
        if scorer in _BY_PERPLEXITY:
            return np.nan
        return float(np.median(np.abs(self._scores(OURS) - self._scores(scorer))))

    def _scores(self, scorer: str) -> np.ndarray:
        return np.array(self.rounds[scorer][-1].scores)


@dataclass
class Run:
    cpu: str
    threads: int
    seed: int
    rates: dict[str, float] = field(default_factory=dict)  # GFLOP/s, by back end
    versions: dict[str, dict[str, str]] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    minutes: float = 0.0
    finished: bool = False

    def share_of_best_rate(self, result: Result, scorer: str) -> float:
        return result.work.flops / result.seconds(scorer) / 1e9 / max(self.rates.values())
