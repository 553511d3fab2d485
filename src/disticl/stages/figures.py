"""Draw the figures. A file's name gives its experiment, its kind and its format."""

from pathlib import Path

import seaborn as sns
from matplotlib import pyplot

from disticl.report.figures import FIGURES
from disticl.report.folders import remove_outdated
from disticl.stages.aggregate import read_metrics


def run(out: list[Path], metrics: Path, titles: dict[str, str]) -> None:
    pyplot.switch_backend("agg")
    sns.set_theme(style="whitegrid", font_scale=0.9, rc={"text.parse_math": False})
    rows = read_metrics(metrics)
    remove_outdated(out, FIGURES)
    for stem in dict.fromkeys(path.stem for path in out):
        experiment, _, kind = stem.rpartition("_")
        figure = FIGURES[kind](rows[rows["experiment"] == experiment], titles)
        for path in out:
            if path.stem == stem:
                undated = {"CreationDate": None} if path.suffix == ".pdf" else None
                figure.savefig(path, dpi=130, bbox_inches="tight", metadata=undated)
        pyplot.close(figure)
