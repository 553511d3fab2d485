"""Write a study's metrics.csv, predictions and manifest."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from disticl.config.sources import hash_files
from disticl.report.formats import spreadsheet_safe
from disticl.report.manifest import describe_hardware, package_versions
from disticl.report.metrics import collect
from disticl.storage import FORMATS, read_arrays, read_table, write_table


def run(
    metrics: Path,
    predictions: Path,
    manifest: Path,
    runs: list[dict[str, Any]],
    resolved: dict[str, Any],
    datasets: Sequence[Path] = (),
    vectors: Sequence[Path] = (),
    answers: Sequence[Path] = (),
    others: Sequence[Path] = (),
) -> None:
    """`runs` says which of the `answers` and `others` belong to each row."""
    table, rows = collect(runs)
    words = table.columns[[dtype.kind not in "fiub" for dtype in table.dtypes]]
    table[words] = table[words].map(spreadsheet_safe)
    table.round(6).to_csv(metrics, index=False, lineterminator="\n")
    write_table(predictions, "predictions", {name: rows[name] for name in rows.columns})

    notes = [read_table(path, "predictions")[1] for path in answers]
    usage: dict[str, Counter[str]] = defaultdict(Counter)
    for note in filter(lambda note: note["usage"], notes):
        usage[note["model"]].update(note["usage"])
    facts = {
        "version": FORMATS["manifest"],
        "packages": package_versions(),
        "encoders": sorted({read_arrays(path, "vectors", [])[1]["model"] for path in vectors}),
        "llms": sorted({note["model"] for note in notes if note["model"]}),
        "endpoint_usage": usage,
        "hardware": sorted({note["hardware"] for note in notes} or [describe_hardware()]),
        "data": {path.stem: hash_files([path]) for path in datasets},
    }
    manifest.write_text(json.dumps(facts | resolved, indent=1) + "\n", encoding="utf-8")
