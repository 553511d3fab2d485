"""The settings that the experiments resolve to: the paper's Tables 4, 5 and 7 to 10."""

from collections import defaultdict
from typing import Any

from disticl.report.experiment import Experiment
from disticl.report.formats import Cell, Table
from disticl.report.notes import listed

_NUMBERS = {
    "k": "k",
    "proxy_size": "Proxy set",
    "delta": "δ",
    "buffer": "α",
    "quant_ratio": "QuantRatio",
}


def table(experiment: Experiment) -> Table:
    groups: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for case in experiment.cases:
        groups[case["experiment"], case["title"]].append(case)
    rows = []
    for names, cases in groups.items():
        tasks = [case["task"] for case in cases]
        texts = [*names, "; ".join(dict.fromkeys(map(_clients, tasks)))]
        texts.append(listed(llm for case in cases for llm in case["llms"]))
        texts += [listed(sorted(task[key] for task in tasks)) for key in _NUMBERS]
        rows.append([Cell(text) for text in texts])
    header = ["Experiment", "Data set", "Clients", "LLMs", *_NUMBERS.values()]
    notes = ["Written from the resolved config. Where an experiment varies a key, all are listed."]
    return Table("Settings", header, rows, notes, 4)


def _clients(task: dict[str, Any]) -> str:
    if task["merge"] or task["client_files"] or task["client_column"]:
        return "as the data come"
    kinds = {
        "classes": f"with {task['classes_per_client']} of the classes each",
        "dirichlet": f"by Dirichlet({task['dirichlet_alpha']:g})",
        "iid": "IID",
    }
    kind = kinds.get(task["partition"], f"by {task['partition'].replace('_', ' ')}")
    return f"{task['clients']} {kind}"
