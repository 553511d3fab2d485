"""Mix an LLM's probabilities with the neighbours' vote, by a weight chosen for each seed."""

from collections.abc import Sequence
from pathlib import Path

from _job import run

from disticl.data.dataset import Dataset
from disticl.icl.inference import Questions, choose_weights, mix_run
from disticl.icl.predictions import Predictions, read_shards


def main(
    out: Path,
    dataset: Path,
    retrieved: Path,
    answers: Sequence[Path],
    runs: Sequence[str],
    seeds: Sequence[Sequence[int]],
    weight: float = 0.0,
    tuning: Path | None = None,
    tuning_answers: Sequence[Path] = (),
    tuning_runs: Sequence[str] = (),
) -> None:
    """`tuning` holds examples gathered for proxy texts. The queries' labels play no part."""
    data, answered = Dataset.load(dataset), read_shards(answers, runs)
    weights, bills = {seed: weight for seed, _ in seeds}, []
    if tuning:
        trials = Questions(data, tuning)
        weights |= choose_weights(trials, read_shards(tuning_answers, tuning_runs))
        bills = [{"seed": bill["seed"], "setup": bill["queries"]} for bill in trials.bills]
    columns = mix_run(Questions(data, retrieved), answered, seeds, weights)
    Predictions(columns, answered.notes | {"bills": bills}).save(out)


if __name__ == "__main__":
    run(main)
