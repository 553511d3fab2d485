"""Read a site's file as a study's task would."""

from pathlib import Path
from typing import Any

from disticl.data.columns import Dialect
from disticl.data.loading import columns_for
from disticl.data.rows import Reading
from disticl.icl.settings.tasks import Task


def reading_in(task: Task, path: Path, given: Reading) -> Reading:
    """What is not `given` is as the task has it for a file of that name."""
    if not task.own_files:
        return given

    def for_file(setting: Any, usual: object) -> Any:
        if not isinstance(setting, dict):
            return setting
        return next((v for name, v in setting.items() if Path(name).name == path.name), usual)

    dialect = Dialect(
        given.encoding or for_file(task.encoding, None),
        given.header and for_file(task.header, True),
    )
    text, label = columns_for(
        [task.text_column, task.label_column], dialect, isinstance(task.header, dict)
    )
    return Reading(given.text_column or text, given.label_column or label, **vars(dialect))
