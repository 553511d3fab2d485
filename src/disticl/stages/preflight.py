"""Find, before the first job, the faults that only the data or the hub can show."""

from pathlib import Path

from disticl.config.experiments import check_partition
from disticl.config.jobs import Job
from disticl.config.plan import Plan
from disticl.config.sources import Source
from disticl.data.dataset import Dataset
from disticl.data.hub import fetch_model, model_config
from disticl.data.loading import load_dataset
from disticl.data.splits import pool_size
from disticl.errors import DisticlError
from disticl.stages.download_model import pinned_revision


def check(plan: Plan) -> None:
    check_data(plan)
    check_models(plan)


def check_data(plan: Plan) -> dict[str, Dataset]:
    """Returns the data sets that it read, by the path of their `load` job."""
    datasets: dict[str, Dataset] = {}
    for graph in plan.graphs:
        case, path = graph.case, graph.load.path
        if path not in datasets:
            datasets[path] = _read(graph.load)
        check_partition(case.dataset, case.task, len(datasets[path].classes))
        try:
            pool_size(len(datasets[path].test_labels), case.task.proxy_size)
        except DisticlError as error:
            raise DisticlError(f"{case.dataset}: {error}") from None
    return datasets


def _read(job: Job) -> Dataset:
    if Path(job.path).exists():
        return Dataset.load(Path(job.path))
    return load_dataset(Source(**job.places["source"]), **job.settings)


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
