"""What the benchmark and a worker say to each other, as one line of JSON each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    prompts: list[str]
    labels: list[str]
    batch_size: int | None = None  # for the peers; ours makes its own batches
    rule: str = "likelihood"  # for ours; each peer has only one


@dataclass(frozen=True)
class Reply:
    scores: list[list[float]]  # prompts by labels; the highest is the prediction
    seconds: float
    peak_mib: float
