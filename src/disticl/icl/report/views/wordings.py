"""The wordings that `prompt: auto` tried on the proxy set, and the one that it kept."""

from disticl.icl.report.experiment import Experiment
from disticl.report.formats import Cell, Table, number


def table(experiment: Experiment) -> Table:
    rows, metrics = [], experiment.metrics
    keys = ["dataset", *(key for key in experiment.varying if key == "setting"), "llm"]
    runs = metrics.dropna(subset="wordings") if "wordings" in metrics else metrics[:0]
    for run in runs.drop_duplicates(keys).to_dict("records"):
        names = [experiment.titles[run["dataset"]], *(run[key] for key in keys[1:])]
        for place, own in enumerate(run["wordings"], 1):
            texts = [
                own[key].replace("\n", r"\n") for key in ("instruction", "template", "separator")
            ]
            labels = ", ".join(own["labels"][:12]) + ", …" * (len(own["labels"]) > 12)
            accuracy = 100 * own["accuracy"]
            rows.append(
                [
                    *map(Cell, [*names, str(place), *texts, labels, "yes" * own["chosen"]]),
                    Cell(f"{accuracy:.1f}", own["chosen"], values={"": accuracy}),
                    number(own["prompts"], "d"),
                ]
            )
    header = ["Data set", *experiment.headings(*keys[1:]), "Wording", "Instruction", "Template"]
    header += ["Separator", "Labels", "Chosen", "Accuracy (%)", "Prompts"]
    notes = [
        "Each candidate's accuracy on part of seed 0's proxy set, with examples from its other "
        "part. The first is the task's own. The cost is the prompts; no client is asked."
    ]
    return Table("Wordings", header, rows, notes, len(header) - 2)
