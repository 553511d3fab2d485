"""A run as CSV: one row for each model, case and scorer."""

import csv
from pathlib import Path

from .process import LM_EVAL, PEERS
from .results import Result, Run


def write_csv(run: Run, path: Path) -> None:
    rows = [_row(run, result, scorer) for result in run.results for scorer in result.rounds]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def _row(run: Run, result: Result, scorer: str) -> dict[str, object]:
    times, peer = result.times(scorer), scorer in PEERS
    return {
        "model": result.model,
        "case": result.case.name,
        "k": result.case.k,
        "labels": result.labels,
        "queries": result.case.queries,
        "prompt_tokens": f"{result.work.prompt_tokens:.0f}",
        "scorer": scorer,
        "batch_size": result.trials[scorer].best if peer else "",
        "rounds": len(times),
        "median_seconds_per_query": f"{result.seconds(scorer):.4f}",
        "min_seconds_per_query": f"{min(times):.4f}",
        "max_seconds_per_query": f"{max(times):.4f}",
        "ratio_to_disticl": f"{result.ratio(scorer):.3f}" if peer else "",
        "same_predictions": result.agreeing(scorer) if peer else "",
        "largest_difference": f"{result.largest_difference():.2e}" if scorer == LM_EVAL else "",
        "useful_gflop_per_query": f"{result.work.flops / 1e9:.2f}",
        "share_of_best_rate": f"{run.share_of_best_rate(result, scorer):.4f}",
        "peak_mib": f"{result.peak_mib(scorer):.0f}",
        "fewest_busy_cores": f"{result.busy_cores(scorer):.2f}",
    }
