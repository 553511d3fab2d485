"""Run the benchmark, saving the report after every round."""

import time

from .cases import draw
from .flops import WorkCounter
from .machine import cpu_name
from .measure import measure
from .options import parse_options
from .report import render, save
from .results import Run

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
            save(run, options.output_dir)
    run.minutes, run.finished = (time.monotonic() - start) / 60, True
    save(run, options.output_dir)
    print(f"\n{render(run)}")


if __name__ == "__main__":
    main()
