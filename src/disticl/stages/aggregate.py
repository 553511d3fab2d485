"""Write a study's metrics.csv, predictions and manifest."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from disticl.config.sources import hash_files
from disticl.report.formats import spreadsheet_safe
from disticl.report.manifest import package_versions
from disticl.report.metrics import collect
from disticl.storage import FORMATS, read_arrays, read_table, write_table

_TEXT = ["experiment", "setting", "dataset", "llm", "method", "order", "encoder", "precision"]


def run(
    metrics: Path,
    predictions: Path,
    manifest: Path,
    datasets: list[Path],
    vectors: list[Path],
    answers: list[Path],
    retrieved: list[Path],
    runs: list[dict[str, Any]],
    resolved: dict[str, Any],
) -> None:
    """`runs` says which of the `answers` and `retrieved` files belong to each row."""
    table, rows = collect(runs)
    table[_TEXT] = table[_TEXT].map(spreadsheet_safe)
    table.round(6).to_csv(metrics, index=False, lineterminator="\n")
    write_table(predictions, "predictions", {name: rows[name].to_numpy() for name in rows.columns})

    notes = [read_table(path, "predictions")[1] for path in answers]
    facts = {
        "version": FORMATS["manifest"],
        "packages": package_versions(),
        "encoders": sorted({read_arrays(path, "vectors", [])[1]["model"] for path in vectors}),
        "llms": sorted({note["model"] for note in notes if note["model"]}),
        "hardware": sorted({note["hardware"] for note in notes}),
        "data": {path.stem: hash_files([path]) for path in datasets},
    }
    manifest.write_text(json.dumps(facts | resolved, indent=1) + "\n", encoding="utf-8")


def read_metrics(path: Path) -> pd.DataFrame:
    """Names stay as they were written, even `NA`, `007` or `+2`."""
    table = pd.read_csv(path, dtype=dict.fromkeys(_TEXT, str), keep_default_na=False)
    table[_TEXT] = table[_TEXT].map(lambda t: t[1:] if spreadsheet_safe(t[1:]) == t else t)
    return table
