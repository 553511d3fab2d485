"""The data sets' sizes, counted from the data: the paper's Table 6."""

from pathlib import Path

import numpy as np

from disticl.data.dataset import Dataset
from disticl.report import paper
from disticl.report.experiment import Experiment
from disticl.report.formats import Cell, Table
from disticl.report.notes import data_notes


def table(experiment: Experiment) -> Table:
    rows = []
    for path, case in {case["files"]["dataset"]: case for case in experiment.cases}.items():
        data = Dataset.load(Path(path))
        sizes = [f"{n:,}" for n in (data.n_train, len(data.test_labels), len(data.classes))]
        if theirs := paper.SIZES.get(case["dataset"]):
            sizes = [f"{ours} (paper {n:,})" for ours, n in zip(sizes, theirs, strict=True)]
        largest = 100 * np.bincount(data.train_labels).max() / data.n_train
        words = np.mean([len(text.split()) for text in data.texts])
        texts = [experiment.label(case), *sizes, f"{largest:.1f}", f"{words:.1f}"]
        rows.append([Cell(text) for text in texts])
    header = ["Data set", "Training", "Test", "Classes", "Largest class (%)", "Mean words"]
    notes = [
        "Counted from the data as loaded, beside the paper's Table 6.",
        *data_notes(experiment),
    ]
    return Table("Rows and classes", header, rows, notes)
