"""What each method tried on validation data, and what it kept."""

from disticl.knnper.report.experiment import Experiment
from disticl.knnper.settings.names import METHODS
from disticl.report.formats import Cell, Table, number


def table(experiment: Experiment) -> Table:
    rows = []
    for case in experiment.of():
        for method in case["options"]["methods"]:
            for run in experiment.runs(case, method).to_dict("records"):
                names = [experiment.label(case), METHODS[method].title, METHODS[method].tunes]
                tried = [
                    Cell(
                        f"{value:g}: {100 * accuracy:.1f}",
                        value == run["chosen"],
                        values={"": value, "accuracy": 100 * accuracy},
                    )
                    for value, accuracy in zip(run["candidates"], run["accuracies"], strict=True)
                ]
                rows.append(
                    [
                        *map(Cell, names),
                        number(run["seed"], "d"),
                        number(run["chosen"], "g"),
                        *tried,
                    ]
                )
    header = ["Data set", "Method", "Tunes", "Seed", "Chosen"]
    header += [f"Candidate {n + 1}" for n in range(max(map(len, rows)) - len(header))]
    rows = [row + [Cell("")] * (len(header) - len(row)) for row in rows]
    notes = [
        "Each candidate, and its average accuracy (%) on the validation data. Methods that tune "
        "something else train at FedAvg's learning rate. kNN-Per's figures are a little high, "
        "since each client chose its λ on the same data."
    ]
    return Table("Tuning", header, rows, notes, names=3)
