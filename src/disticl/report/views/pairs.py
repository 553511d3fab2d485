"""A few texts beside their paraphrases: the paper's Tables 11 to 13."""

from disticl.report.experiment import Experiment
from disticl.report.formats import Cell, Table
from disticl.report.notes import data_notes
from disticl.report.views.rewording import text_pairs

_SHOWN = 3


def table(experiment: Experiment) -> Table:
    rows = [
        [Cell(title), *map(Cell, pair)]
        for title, pairs in text_pairs(experiment)
        for pair in pairs[:: -(-len(pairs) // _SHOWN)]
    ]
    notes = [
        "Evenly spaced training rows, not chosen for their quality. This table quotes the data; "
        "`quote_data: false` leaves it out.",
        *data_notes(experiment),
    ]
    return Table("Sample paraphrases", ["Data set", "Original", "Paraphrase"], rows, notes, 3)
