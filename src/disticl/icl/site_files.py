"""Take a site's settings from a study's YAML file, and read its files as the study's task would."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from disticl.base.errors import DisticlError
from disticl.base.validation import validate
from disticl.icl.choosing import choose
from disticl.icl.settings.experiments import expand
from disticl.icl.settings.tasks import Task
from disticl.study.data.loading import columns_for, read_sites, site_owners
from disticl.study.settings.reading import read_settings
from disticl.study.settings.study import Options, Study
from disticl.tables.columns import Dialect
from disticl.tables.label_map import map_of
from disticl.tables.labels import class_names
from disticl.tables.rows import Reading


def read_case(
    study: Path, choice: Mapping[str, str | None], prefer_private: bool
) -> tuple[Options, Task]:
    """Return the options and the task of the `experiment`, `dataset` and `setting` chosen.

    Where the choice is None, the first experiment is meant, or the only data set or setting.
    With `prefer_private`, those with an ε come first.
    """
    if not study.is_file():
        raise DisticlError(f"study not found: {study}; a site takes its YAML file")
    _, cases = expand(validate(Study, read_settings(study)))
    if not cases:
        raise DisticlError(f"{study} has no data set to serve")
    if prefer_private:
        cases.sort(key=lambda case: case.task.epsilon is None)
    case = choose([vars(case) for case in cases], choice, first=["experiment"])[0]
    return case["options"], case["task"]


def reading_for_file(task: Task, path: Path, given: Reading) -> Reading:
    """Return how to read a file: as `given`, and otherwise as the task reads one of that name."""
    if not task.own_files:
        return given

    def for_file(setting: Any, usual: object) -> Any:
        """Return this file's value of a setting that may be given for all files or by file."""
        if not isinstance(setting, dict):
            return setting
        values = [value for name, value in setting.items() if Path(name).name == path.name]
        return values[0] if values else usual

    dialect = Dialect(
        given.encoding or for_file(task.encoding, None),
        given.header and for_file(task.header, True),
    )
    # Where only some files have a header, columns given by number are meant for the others.
    header_varies = isinstance(task.header, dict)
    text, label = columns_for([task.text_column, task.label_column], dialect, header_varies)
    mapping = map_of(task.label_map, path.name)
    return Reading(
        given.text_column or text,
        given.label_column or label,
        dialect.encoding,
        dialect.header,
        mapping,
        given.header_rows,
    )


def site_and_label_names(task: Task) -> dict[str, list[str]]:
    """Return the `sites` and `labels` of a task. Unnamed ones come from its files, if all exist."""
    names = task.site_files
    sites = [Path(name).stem for name in names]
    labels = list(task.file_labels or task.labels)
    found = names and all(Path(name).expanduser().is_file() for name in names)
    if found and (task.client_column or not labels):
        files = read_sites(
            names, task.text_column, task.label_column, task.client_column, **task.dialects
        )
        if task.client_column:
            _, sites = site_owners(files, by_column=True)
        labels = labels or class_names(label for file in files for label in file.labels)
    return {"sites": sites, "labels": labels}
