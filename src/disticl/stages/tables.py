"""Write the tables. A file's name gives its experiment, its kind and its format."""

from pathlib import Path
from typing import Any

import pandas as pd

from disticl.report.folders import remove_outdated
from disticl.report.formats import WRITERS
from disticl.report.tables import TABLES
from disticl.stages.aggregate import read_metrics


def run(
    out: list[Path], metrics: Path, titles: dict[str, str], skipped: list[dict[str, Any]]
) -> None:
    rows = read_metrics(metrics)
    if skipped:
        rows = pd.concat([rows, pd.DataFrame(skipped)], ignore_index=True)
    remove_outdated(out, TABLES)
    for path in out:
        experiment, _, kind = path.stem.rpartition("_")
        table = TABLES[kind](rows[rows["experiment"] == experiment], titles)
        path.write_text(WRITERS[path.suffix](table), encoding="utf-8")
