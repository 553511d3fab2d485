"""Expand a study's experiments into cases: one data set under one named setting."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from disticl.config.designs import VIEWS, Changes, Design, Setting, builtin_designs, read_design
from disticl.config.names import METHODS, NO_LLM
from disticl.config.study import Options, Study
from disticl.config.tasks import Task, builtin_tasks
from disticl.config.validation import validate
from disticl.errors import DisticlError, unknown


@dataclass(frozen=True)
class Case:
    experiment: str
    setting: str
    dataset: str
    task: Task
    options: Options
    point: Changes  # the swept keys' values
    related: Mapping[str, Task]  # the tasks that `merge` and `proxy_from` name


def expand(study: Study) -> tuple[dict[str, Design], list[Case]]:
    """Later wins: the built-in task and the study, the experiment, then its setting."""
    tasks = dict(builtin_tasks())
    for name, changes in study.tasks.items():
        known = tasks[name].model_dump() if name in tasks else {}
        tasks[name] = validate(Task, known | changes, f"tasks.{name}")
        _refuse_idle_keys(tasks[name], changes, f"tasks.{name}")
    entries = builtin_designs() | study.designs
    designs, cases = {}, []
    for name in study.experiments:
        if name not in entries:
            raise DisticlError(unknown("experiment", name, entries))
        designs[name], settings = read_design(name, study.designs.get(name, {}))
        own = [case for s in settings for case in _cases(study, tasks, name, s)]
        cases += own if any(VIEWS[view].needs != "nothing" for view in designs[name].show) else []
    _refuse_idle_settings(study, tasks, cases)
    return designs, cases


def _refuse_idle_settings(study: Study, tasks: dict[str, Task], cases: list[Case]) -> None:
    """A misspelt name would define something new that nothing uses, and so change nothing."""
    used = {case.dataset for case in cases} | set(builtin_tasks())
    for name, task in tasks.items():
        in_data_dir = study.data_dir and Path(study.data_dir, name).expanduser().is_dir()
        has_data = task.own_files or task.hub or task.example or task.merge or in_data_dir
        if not (name in used or has_data):
            others = [other for other in tasks if other != name]
            raise DisticlError(f"tasks: {unknown('data set', name, others)}")
    undefined = set(study.experiments) - set(study.designs)
    for name in set(study.designs) - set(builtin_designs()):
        if name not in study.experiments and get_close_matches(name, undefined, cutoff=0.75):
            raise DisticlError(f"designs: {unknown('experiment', name, study.experiments)}")
    skewed = {case.dataset for case in cases if case.task.partition in ("dirichlet", "sizes")}
    for case in cases:
        if case.dataset not in skewed and case.task.dirichlet_alpha != Task().dirichlet_alpha:
            raise DisticlError(f"{case.dataset}: dirichlet_alpha needs `partition: dirichlet`")


def _refuse_idle_keys(task: Task, changes: Mapping[str, Any], where: str) -> None:
    for key in ("partition", "clients", "classes_per_client", "dirichlet_alpha"):
        if key in changes and task.given_clients:
            raise DisticlError(f"{where}: `{key}` has no effect, since the files name the clients")
    if "test_share" in changes and (task.test or (task.hub and not task.own_files)):
        raise DisticlError(f"{where}: `test_share` has no effect, since there is a test set")


def _cases(study: Study, tasks: dict[str, Task], experiment: str, setting: Setting) -> list[Case]:
    where = f"designs.{experiment}"
    changes = {k: v for layer in setting.layers for k, v in layer.items() if k != "tasks"}
    per_task = [
        validate(Design, {"tasks": layer.get("tasks", {})}, where).tasks for layer in setting.layers
    ]
    keys = [*Options.model_fields, *Task.model_fields]
    for key in changes:
        if key not in keys:
            raise DisticlError(f"{where}: {unknown('key', key, [*Design.model_fields, *keys])}")
    of_study = {key: changes.get(key, getattr(study, key)) for key in Options.model_fields}
    options = validate(Options, of_study, where)
    _check_options(options)

    def known(name: str) -> Task:
        if name not in tasks:
            raise DisticlError(unknown("data set", name, tasks))
        return tasks[name]

    for name in [name for entry in per_task for name in entry]:
        known(name)
    for layer, entry in zip(setting.layers, per_task, strict=True):
        for key in layer:
            if all(key in entry.get(dataset, {}) for dataset in options.datasets):
                raise DisticlError(f"{where}: `{key}` has no effect, since `tasks` sets it for all")
    cases = []
    for dataset in options.datasets:
        own: Changes = {}
        for layer, entry in zip(setting.layers, per_task, strict=True):
            own |= {key: value for key, value in layer.items() if key in Task.model_fields}
            own |= entry.get(dataset, {})
        task = validate(Task, known(dataset).model_dump() | own, where)
        _refuse_idle_keys(task, own, where)
        _check_generation(dataset, task, options)
        if task.labels:
            check_partition(dataset, task, len(task.labels))
        related = {name: known(name) for name in filter(None, [*task.merge, task.proxy_from])}
        if dataset in related or any(other.merge for other in related.values()):
            raise DisticlError(f"{dataset}: `merge` and `proxy_from` name other, plain data sets")
        cases.append(Case(experiment, setting.name, dataset, task, options, setting.point, related))
    return cases


def _check_options(options: Options) -> None:
    for method in options.methods:
        if method not in METHODS:
            raise DisticlError(unknown("method", method, METHODS))
    if options.methods == ("zero_shot",) and all(llm.name == NO_LLM for llm in options.llms):
        raise DisticlError("zero_shot needs an LLM; with `llms: [none]` choose another method too")
    if len({llm.label for llm in options.llms}) < len(options.llms):
        raise DisticlError("llms: the list has the same model twice")
    if options.paraphraser.endpoint or options.paraphraser.name == NO_LLM:
        raise DisticlError("paraphraser: expected a local model, since the texts are not to leave")


def _check_generation(dataset: str, task: Task, options: Options) -> None:
    with_llm = any(llm.name != NO_LLM for llm in options.llms)
    wanted = {
        "mix": with_llm and options.mix is not False,
        "calibrate": with_llm and options.calibrate,
        "label_rule": "label_rule" in options.methods,
    }
    for name, chosen in wanted.items():
        if chosen and task.target_column:
            raise DisticlError(f"{dataset}: `{name}` needs classes, and this task has targets")


def check_partition(dataset: str, task: Task, classes: int) -> None:
    fewest = -(-classes // task.clients)
    dealt = task.partition == "classes" and not task.given_clients
    if dealt and not fewest <= task.classes_per_client <= classes:
        raise DisticlError(
            f"{dataset}: impossible partition: {task.clients} clients cannot share {classes} "
            f"classes with classes_per_client {task.classes_per_client}; "
            f"choose it from {fewest} to {classes}"
        )
