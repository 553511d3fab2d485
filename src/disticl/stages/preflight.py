"""Find, before the first job, the faults that only the data or the hub can show."""

from pathlib import Path

from disticl.config.experiments import check_partition
from disticl.config.plan import Plan
from disticl.config.sources import Source
from disticl.data.dataset import Dataset
from disticl.data.hub import model_revision
from disticl.data.loading import load_dataset
from disticl.data.splits import pool_size
from disticl.errors import DisticlError


def check(plan: Plan) -> None:
    sizes: dict[str, tuple[int, int]] = {}
    for graph in plan.graphs:
        job, case = graph.load, graph.case
        if job.path not in sizes:
            if Path(job.path).exists():
                data = Dataset.load(Path(job.path))
            else:
                data = load_dataset(Source(**job.places["source"]), **job.settings)
            sizes[job.path] = len(data.classes), len(data.test_labels)
        classes, n_test = sizes[job.path]
        check_partition(case.dataset, case.task, classes)
        try:
            pool_size(n_test, case.task.proxy_size)
        except DisticlError as error:
            raise DisticlError(f"{case.dataset}: {error}") from None

    pending = [job.settings for path, job in plan.jobs.items() if not Path(path).exists()]
    models = [(settings["encoder"], None) for settings in pending if "encoder" in settings]
    models += [(s["llm"]["name"], s["llm"]["revision"]) for s in pending if "llm" in s]
    for name, revision in dict.fromkeys(models):
        model_revision(name, revision)
