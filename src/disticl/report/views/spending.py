"""What queries paid for their examples, beside the cap."""

from disticl.report.experiment import Experiment
from disticl.report.formats import Cell, Table
from disticl.report.notes import run_notes


def table(experiment: Experiment) -> Table:
    keys, rows = [*experiment.varying, "method"], []
    for case in experiment.cases:
        cap = case["task"]["spending_cap"]
        for arm in (arm for arm in experiment.arms if arm.setting == case["setting"]):
            if accuracy := experiment.accuracy(arm, [case["dataset"]]):
                runs = experiment.runs(arm, case["dataset"])
                texts = ["none" if cap is None else f"{cap:g}", f"{runs['spent'].mean():.2f}"]
                texts += [f"{runs['spent_most'].max():g}", accuracy.text()]
                rows.append([Cell(text) for text in [case["title"], *map(arm.name, keys), *texts]])
    lists = (", ".join(f"{p:g}" for p in case["task"]["prices"]) for case in experiment.cases)
    prices = "; ".join(dict.fromkeys(lists)) or "none"
    notes = [
        f"What a query spent on average, and the most that any did. The clients' prices: {prices}.",
        *run_notes(experiment),
    ]
    header = ["Data set", *experiment.headings(*keys), "Cap", "Mean", "Most", "Accuracy (%)"]
    return Table("Spending per query", header, rows, notes, len(keys) + 1)
