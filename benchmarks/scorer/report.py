"""A run as a Markdown page and as CSV, with a row for each model, case and scorer."""

import csv
import platform
from pathlib import Path

from .flops import METHOD
from .results import Result, Run

_ABOUT = (
    "Seconds are per query: the median of the rounds, with tokenising but without loading. Speed "
    "is against lm-eval on the same prompts; under the perplexity rule, it is against OpenICL on "
    "the first three. Answers and log-probabilities are compared with ours in fp32. llama.cpp has "
    "Q8_0 weights, and runs only where each label is one token. A batch size is the best of those "
    f"tried. {METHOD} The share is of the best fp32 rate, so integers can exceed it. Memory is the "
    "peak resident size while scoring, weights included."
)


def _row(run: Run, result: Result, scorer: str) -> dict[str, object]:
    trial = result.trials.get(scorer)
    return {
        "Model": result.model.split("/")[-1],
        "Case": f"{result.case.title}, k = {result.case.k}",
        "Tokens": f"{result.work.prompt_tokens:.0f}",
        "Scorer": scorer,
        "Batch size": f"{trial.best} of {', '.join(map(str, trial.seconds))}" if trial else "",
        "Seconds": f"{result.seconds(scorer):.3f}",
        "Speed": f"{result.speed(scorer):.2f}",
        "Same answers": f"{result.agreeing(scorer)} of {result.queries(scorer)}",
        "Median difference": f"{result.difference(scorer):.1e}".replace("nan", ""),
        "Share of rate": f"{run.share_of_best_rate(result, scorer):.0%}",
        "MiB": f"{result.peak_mib(scorer):.0f}",
    }


def _rows(run: Run) -> list[dict[str, object]]:
    return [_row(run, result, scorer) for result in run.results for scorer in result.rounds]


def render(run: Run) -> str:
    rates = ", ".join(f"{name} {rate:.0f}" for name, rate in run.rates.items())
    rounds = len(next(iter(run.results[0].rounds.values())))
    facts = [
        f"CPU: {run.cpu}; {run.threads} threads; no score cache; seed {run.seed}; rounds: {rounds}",
        f"Best fp32 matrix products, GFLOP/s: {rates}",
        f"Python {platform.python_version()}",
        *dict.fromkeys(", ".join(map(" ".join, own.items())) for own in run.versions.values()),
        f"The run took {run.minutes:.1f} minutes" if run.finished else "**The run is unfinished**",
    ]
    rows = _rows(run)
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    table = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
    listed = "\n".join(f"- {fact}" for fact in facts)
    return "\n\n".join(["# Scorer benchmark", listed, table, _ABOUT]) + "\n"


def save(run: Run, folder: Path) -> None:
    (folder / "scorer.md").write_text(render(run), encoding="utf-8")
    rows = _rows(run)
    with (folder / "scorer.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
