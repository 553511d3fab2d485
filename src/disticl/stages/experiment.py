"""Write one experiment's tables and figures, and its section of the report."""

import json
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import pyplot

from disticl.config.designs import Design
from disticl.report.experiment import Experiment
from disticl.report.formats import WRITERS
from disticl.report.metrics import collect
from disticl.report.style import use_theme
from disticl.storage import FORMATS


def run(
    section: Path,
    name: str,
    design: dict[str, Any],
    views: list[str],
    runs: list[dict[str, Any]],
    skipped: list[dict[str, Any]],
    cases: list[dict[str, Any]],
    **files: list[Path],
) -> None:
    """`files` has the `tables` and `figures` to write, and the inputs that the records name."""
    metrics, predictions = collect(runs)
    if skipped:
        metrics = pd.concat([metrics, pd.DataFrame(skipped)], ignore_index=True)
    experiment = Experiment(Design(**design), cases, metrics, predictions)
    title = experiment.design.title or name
    shown: list[dict[str, Any]] = []
    use_theme()
    for view in views:
        module, stem = import_module(f"disticl.report.views.{view}"), f"{name}_{view}"
        table = module.table(experiment)
        titled = replace(table, title=f"{title}. {table.title}")
        for path in (path for path in files.get("tables", []) if path.stem == stem):
            path.write_text(WRITERS[path.suffix](titled), encoding="utf-8")
        shown.append({"table": asdict(table), "figure": None})
        if paths := [path for path in files.get("figures", []) if path.stem == stem]:
            figure = module.figure(experiment)
            for path in paths:
                undated = {"CreationDate": None} if path.suffix == ".pdf" else None
                figure.savefig(path, dpi=130, bbox_inches="tight", metadata=undated)
            pyplot.close(figure)
            shown[-1] |= {"figure": f"figures/{stem}.png", "caption": module.CAPTION}
    content = {"version": FORMATS["section"], "name": name, "title": title}
    content |= {"about": experiment.design.about, "views": shown}
    section.write_text(json.dumps(content) + "\n", encoding="utf-8")
