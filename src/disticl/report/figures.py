"""The figures of one experiment, made from its rows of metrics.csv."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from disticl.config.names import METHODS, NO_LLM

_TITLES = [info.title for info in METHODS.values()]
_COLOURS = dict(zip(_TITLES, sns.color_palette("colorblind", len(_TITLES)), strict=True))
_MARKERS = dict(zip(_TITLES, "vPsX^Dop<>hH" * len(_TITLES), strict=False))


def _panels(metrics: pd.DataFrame, titles: Mapping[str, str], *keys: str) -> pd.DataFrame:
    """Name each row's panel after its data set and whichever of `keys` vary."""
    panel = metrics["dataset"].map(titles)
    for key in keys:
        if metrics[key].nunique() > 1:
            panel += "\n" + metrics[key]
    return metrics.assign(panel=panel, Method=[METHODS[name].title for name in metrics["method"]])


def _grid(data: pd.DataFrame) -> dict[str, Any]:
    wrap = min(3, data["panel"].nunique())
    return {"col": "panel", "col_wrap": wrap, "hue": "Method", "palette": _COLOURS, "height": 3}


def accuracy_figure(metrics: pd.DataFrame, titles: Mapping[str, str]) -> Figure:
    data = _panels(metrics, titles, "setting", "llm").assign(accuracy=100 * metrics["accuracy"])
    grid = sns.catplot(
        data, kind="bar", x="accuracy", y="Method", errorbar="sd", aspect=1.3, **_grid(data)
    )
    grid.set(xlim=(0, 100)).set_axis_labels("Accuracy (%) ± deviation over seeds", "")
    models = ", ".join(metrics["llm"].replace(NO_LLM, "the neighbours' vote").unique())
    figure: Figure = grid.set_titles("{col_name}").tight_layout().figure
    figure.suptitle(f"Answered by {models}", y=1, va="bottom", fontsize="medium")
    return figure


def cost_figure(metrics: pd.DataFrame, titles: Mapping[str, str]) -> Figure:
    data = _panels(metrics, titles, "setting").assign(sent=metrics["examples_sent"] / metrics["k"])
    means = data.groupby(["panel", "Method"], sort=False)[["sent", "recall"]].mean().reset_index()
    grid = sns.relplot(
        means,
        x="sent",
        y="recall",
        style="Method",
        markers=_MARKERS,
        s=80,
        alpha=0.8,
        **_grid(data),
    )
    grid.set(ylim=(-0.05, 1.05), xlim=(-0.2, None))
    grid.set_axis_labels("Examples sent per query / k", "Recall of the pooled top k")
    figure: Figure = grid.set_titles("{col_name}").tight_layout().figure
    return figure


FIGURES = {"accuracy": accuracy_figure, "cost": cost_figure}
