"""Find, before the first job, the faults that only the data or the hub can show."""

import sys
from pathlib import Path

from disticl.config.experiments import check_partition
from disticl.config.jobs import Job
from disticl.config.plan import Plan
from disticl.config.sources import Source
from disticl.data.dataset import Dataset
from disticl.data.hub import fetch_model, model_config
from disticl.data.loading import load_dataset
from disticl.data.splits import pool_size
from disticl.errors import DisticlError, printable
from disticl.stages.download_model import pinned_revision


def check(plan: Plan) -> None:
    check_data(plan)
    check_models(plan)


def check_data(plan: Plan) -> dict[str, Dataset]:
    """Returns the data sets that it read, by the path of their `load` job."""
    datasets: dict[str, Dataset] = {}
    shown: set[str] = set()  # several settings may read the same files
    for graph in plan.graphs:
        case, path = graph.case, graph.load.path
        if path not in datasets:
            datasets[path] = _read(graph.load, shown)
        check_partition(case.dataset, case.task, len(datasets[path].classes))
        try:
            pool_size(len(datasets[path].test_labels), case.task.proxy_size)
        except DisticlError as error:
            raise DisticlError(f"{case.dataset}: {error}") from None
    return datasets


def _read(job: Job, shown: set[str]) -> Dataset:
    def warn(note: str) -> None:
        if note not in shown:
            print(f"Warning: {printable(note)}", file=sys.stderr)
        shown.add(note)

    source = Source(**job.places["source"])
    # The user's own files are read again, so that every run shows their warnings.
    if Path(job.path).exists() and not source.own:
        return Dataset.load(Path(job.path))
    return load_dataset(source, **job.settings, warn=warn)


def check_models(plan: Plan) -> None:
    users = {
        model.path: (model, job.rule)
        for job in plan.pending()
        for model in job.parents
        if model.rule == "download_model"
    }
    for path, (model, rule) in users.items():
        name, revision = model.settings["name"], model.settings["revision"]
        try:
            model_config(name, revision)
            if Path(path).exists() and not Path(name).is_dir():
                fetch_model(name, pinned_revision(Path(path)))  # the cache may have been emptied
        except DisticlError as error:
            advice = "; to run the rest without it, list it under `skip_llms`" * (rule == "infer")
            raise DisticlError(f"{error}{advice}") from None
