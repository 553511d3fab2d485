"""Expand a study's experiments into cases: one data set under one named setting."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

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


def expand(study: Study) -> list[Case]:
    """Later wins: the built-in task and the study, the experiment, then its setting."""
    tasks = dict(builtin_tasks())
    for name, changes in study.tasks.items():
        known = tasks[name].model_dump() if name in tasks else {}
        tasks[name] = validate(Task, known | changes, f"tasks.{name}")
        _refuse_idle_keys(tasks[name], changes, f"tasks.{name}")
    designs: dict[str, dict[str, Any]] = {"main": {}, **study.designs}
    cases = []
    for experiment in study.experiments:
        if experiment not in designs:
            raise DisticlError(unknown("experiment", experiment, designs))
        shared = dict(designs[experiment])
        settings = shared.pop("settings", {"default": {}})
        if not (
            isinstance(settings, dict)
            and settings
            and all(isinstance(changes, dict) for changes in settings.values())
        ):
            raise DisticlError(
                f"designs.{experiment}.settings: expected names, each with the keys it changes"
            )
        for setting, changes in settings.items():
            cases += _cases(study, tasks, experiment, str(setting), shared | changes)
    _refuse_idle_settings(study, tasks, cases)
    return cases


def _refuse_idle_settings(study: Study, tasks: dict[str, Task], cases: list[Case]) -> None:
    """A misspelt name would define something new that nothing uses, and so change nothing."""
    used = {case.dataset for case in cases}
    for name, task in tasks.items():
        in_data_dir = study.data_dir and Path(study.data_dir, name).expanduser().is_dir()
        if not (name in used or task.own_files or task.hub or task.example or in_data_dir):
            others = [other for other in tasks if other != name]
            raise DisticlError(f"tasks: {unknown('data set', name, others)}")
    undefined = set(study.experiments) - set(study.designs)
    for name in study.designs:
        if name not in study.experiments and get_close_matches(name, undefined, cutoff=0.75):
            raise DisticlError(f"designs: {unknown('experiment', name, study.experiments)}")
    skewed = {case.dataset for case in cases if case.task.partition == "dirichlet"}
    for case in cases:
        if case.dataset not in skewed and case.task.dirichlet_alpha != Task().dirichlet_alpha:
            raise DisticlError(f"{case.dataset}: dirichlet_alpha needs `partition: dirichlet`")


def _refuse_idle_keys(task: Task, changes: Mapping[str, Any], where: str) -> None:
    for key in ("partition", "clients", "classes_per_client", "dirichlet_alpha"):
        if key in changes and task.given_clients:
            raise DisticlError(f"{where}: `{key}` has no effect, since the files name the clients")
    if "test_share" in changes and (task.test or not task.own_files):
        raise DisticlError(f"{where}: `test_share` has no effect, since there is a test set")


def _cases(
    study: Study, tasks: dict[str, Task], experiment: str, setting: str, changes: Mapping[str, Any]
) -> list[Case]:
    where = f"designs.{experiment}"
    keys = [*Options.model_fields, *Task.model_fields]
    for key in changes:
        if key not in keys:
            raise DisticlError(f"{where}: {unknown('key', key, ['settings', *keys])}")
    of_task = {key: value for key, value in changes.items() if key in Task.model_fields}
    of_study = {key: changes.get(key, getattr(study, key)) for key in Options.model_fields}
    options = validate(Options, of_study, where)
    for method in options.methods:
        if method not in METHODS:
            raise DisticlError(unknown("method", method, METHODS))
    if options.methods == ("zero_shot",) and all(llm.name == NO_LLM for llm in options.llms):
        raise DisticlError("zero_shot needs an LLM; with `llms: [none]` choose another method too")
    cases = []
    for dataset in options.datasets:
        if dataset not in tasks:
            raise DisticlError(unknown("data set", dataset, tasks))
        task = validate(Task, tasks[dataset].model_dump() | of_task, where)
        _refuse_idle_keys(task, of_task, where)
        if task.labels:
            check_partition(dataset, task, len(task.labels))
        cases.append(Case(experiment, setting, dataset, task, options))
    return cases


def check_partition(dataset: str, task: Task, classes: int) -> None:
    fewest = -(-classes // task.clients)
    dealt = task.partition == "classes" and not task.given_clients
    if dealt and not fewest <= task.classes_per_client <= classes:
        raise DisticlError(
            f"{dataset}: impossible partition: {task.clients} clients cannot share {classes} "
            f"classes with classes_per_client {task.classes_per_client}; "
            f"choose it from {fewest} to {classes}"
        )
