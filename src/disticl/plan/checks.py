"""What both pipelines check before the first job, and the hand-over of the data read for it."""

import shutil
from collections.abc import Callable
from pathlib import Path

from disticl.data.hub import fetch_model, model_config, pinned_revision
from disticl.data.sources import Source, require_unchanged
from disticl.errors import DisticlError
from disticl.files import whole
from disticl.plan.jobs import SCRATCH, Job

SKIP_HINT = "; to run the rest without it, list it under `skip_llms`"


def check_models(pending: list[Job]) -> None:
    users = {
        model.path: (model, job.rule)
        for job in pending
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
            raise DisticlError(f"{error}{SKIP_HINT * (rule in ('infer', 'paraphrase'))}") from None


def checked_copy(output: str | Path) -> Path:
    """Where the check before a run leaves the data that it read, for the job that stores them."""
    return SCRATCH / "read" / Path(output).name


def store_source(
    out: Path, source: Source, fingerprint: str, read_and_save: Callable[[Path], None]
) -> None:
    with whole(out) as temporary:
        if checked_copy(out).exists():
            shutil.move(checked_copy(out), temporary)
        else:
            read_and_save(temporary)
        require_unchanged(source, fingerprint)
