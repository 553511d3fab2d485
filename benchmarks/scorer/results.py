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


@dataclass
class Result:
    """One model on one case."""

    model: str
    case: Case
    labels: int
    work: Work
    trials: dict[str, Trial]
    rounds: dict[str, list[Reply]] = field(default_factory=dict)

    def times(self, scorer: str) -> list[float]:
        """Seconds per query in each round."""
        return [reply.seconds / self.case.queries for reply in self.rounds[scorer]]

    def seconds(self, scorer: str) -> float:
        return median(self.times(scorer))

    def gflops(self, scorer: str) -> float:
        return self.work.flops / self.seconds(scorer) / 1e9

    def peak_mib(self, scorer: str) -> float:
        return max(reply.peak_mib for reply in self.rounds[scorer])

    def busy_cores(self, scorer: str) -> float:
        """In the worst round. Far fewer than the threads means that other work got in the way."""
        return min(reply.cpu_seconds / reply.seconds for reply in self.rounds[scorer])

    def ratio(self, peer: str) -> float:
        return self.seconds(peer) / self.seconds(self._counterpart(peer))

    def largest_difference(self) -> float:
        return float(np.abs(self._scores(OURS) - self._scores(LM_EVAL)).max())

    def agreeing(self, peer: str) -> int:
        ours, theirs = self._scores(self._counterpart(peer)), self._scores(peer)
        return int((ours.argmax(1) == theirs.argmax(1)).sum())

    def _counterpart(self, peer: str) -> str:
        """Ours under the peer's rule. With labels of one length, the two rules are one."""
        differs = peer == OPENICL and self.work.labels_differ_in_length
        return OURS_BY_PERPLEXITY if differs else OURS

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
        return result.gflops(scorer) / max(self.rates.values())
