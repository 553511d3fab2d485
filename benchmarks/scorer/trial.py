"""Find a peer's best batch size for a case."""

from dataclasses import dataclass

from .cases import Workload
from .process import LM_EVAL, Worker
from .workers.protocol import Job


@dataclass(frozen=True)
class Trial:
    seconds: dict[int, float]  # per sequence, by batch size
    largest: int  # the largest batch that the timed prompts can fill

    @property
    def best(self) -> int:
        usable = [size for size in self.seconds if size <= self.largest]
        return min(usable, key=self.seconds.__getitem__, default=self.largest)

    @property
    def gain_out_of_reach(self) -> float:
        """How many times faster the peer would be with enough queries for any batch tried."""
        fastest = min(self.seconds.values())
        return self.seconds.get(self.best, fastest) / fastest

    def __str__(self) -> str:
        return ", ".join(f"{size}: {seconds:.3f}" for size, seconds in self.seconds.items())


def run_trial(peer: str, worker: Worker, workload: Workload, long_labels: bool) -> Trial:
    """Time as many sequences as the largest batch holds; both peers' costs are per sequence.

    OpenICL batches across queries only. lm-eval also batches a query's labels, if they are too
    long to share one pass.
    """
    sizes = workload.case.batch_sizes
    count, largest = max(sizes), workload.case.queries
    prompts, labels = workload.pool[:count], workload.labels[:1]
    if peer == LM_EVAL and long_labels:
        largest *= len(workload.labels)
        if len(workload.labels) >= count:
            prompts, labels = prompts[:1], workload.labels[:: len(workload.labels) // count][:count]
    seconds = {size: worker.run(Job(prompts, labels, size)).seconds / count for size in sizes}
    return Trial(seconds, largest)
