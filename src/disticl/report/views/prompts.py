"""Each data set's prompt: the paper's Table 17."""

from disticl.report.experiment import Experiment
from disticl.report.formats import Cell, Table


def table(experiment: Experiment) -> Table:
    distinct = dict.fromkeys(
        (
            case["title"],
            case["task"]["instruction"],
            case["task"]["template"].replace("\n", r" \n "),
            ", ".join(case["task"]["labels"]) or "from the data",
        )
        for case in experiment.cases
    )
    notes = [
        "A prompt is the instruction, each example in the template, and then the query in the "
        "template up to its label, each on a new line."
    ]
    header = ["Data set", "Instruction", "Template", "Labels"]
    return Table("Prompts", header, [list(map(Cell, row)) for row in distinct], notes, 4)
