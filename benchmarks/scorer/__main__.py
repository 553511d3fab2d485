"""Run the benchmark, saving the report after every round."""

import time
from pathlib import Path

from .cases import draw
from .flops import WorkCounter
from .machine import cpu_name
from .markdown import render
from .measure import measure
from .options import parse_options
from .results import Run
from .rows import write_csv

_MAX_TOKENS = 2048  # GPT-Neo's context; past it each scorer would cut a prompt in its own way


def main() -> None:
    options = parse_options()
    start = time.monotonic()
    counters = {model: WorkCounter(model) for model in options.models}

    def fits(text: str) -> bool:
        return all(len(counter.encode(text)) < _MAX_TOKENS for counter in counters.values())

    workloads = [draw(case, options.data_dir, options.seed, fits) for case in options.cases]
    run = Run(cpu_name(), options.threads, options.seed)
    options.output_dir.mkdir(parents=True, exist_ok=True)
    for model, counter in counters.items():
        for _ in measure(run, model, counter, workloads, options.rounds):
            _save(run, options.output_dir)
    run.minutes, run.finished = (time.monotonic() - start) / 60, True
    _save(run, options.output_dir)
    print(f"\n{render(run)}")


def _save(run: Run, folder: Path) -> None:
    (folder / "scorer.md").write_text(render(run), encoding="utf-8")
    write_csv(run, folder / "scorer.csv")


if __name__ == "__main__":
    main()
