"""Find a peer's best batch size for a case."""

from dataclasses import dataclass

from .cases import FEW, Workload
from .process import LM_EVAL, Worker
from .workers.protocol import Job


@dataclass(frozen=True)
class Trial:
    seconds: dict[int, float]  # per sequence, by batch size

    @property
    def best(self) -> int:
        return min(self.seconds, key=self.seconds.__getitem__)

    def __str__(self) -> str:
        return ", ".join(f"{size}: {seconds:.3f}" for size, seconds in self.seconds.items())


def run_trial(peer: str, worker: Worker, workload: Workload, long_labels: bool) -> Trial:
    """Time as many sequences as the largest batch holds; both peers' costs are per sequence.

    OpenICL batches across queries only. lm-eval also batches a query's labels, if they are too
    long to share one pass.
    """
    sizes = workload.case.batch_sizes
    largest = workload.case.queries if peer == LM_EVAL else min(FEW, workload.case.queries)
    if not (peer == LM_EVAL and long_labels):
        sizes = tuple(size for size in sizes if size <= largest) or (largest,)
    count = max(sizes)
    prompts, labels = workload.pool[:count], workload.labels[:1]
    if peer == LM_EVAL and long_labels and len(workload.labels) >= count:
        prompts, labels = prompts[:1], workload.labels[:: len(workload.labels) // count][:count]
    seconds = {size: worker.run(Job(prompts, labels, size)).seconds / count for size in sizes}
    return Trial(seconds)
