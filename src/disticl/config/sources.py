"""Find where a task's data lie, without reading them as data or touching the network."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from disticl.config.tasks import Task
from disticl.errors import DisticlError, unknown

SUFFIXES = (".jsonl", ".csv", ".tsv", ".parquet")


@dataclass(frozen=True)
class Source:
    """Either a hub name (or a folder laid out like a hub data set), or a pair of files."""

    hub: str | None = None
    train: str | None = None
    test: str | None = None
    classes: str | None = None  # a file with one class name per line

    def fingerprint(self) -> str:
        """A hash of the content, so that moving the files reruns nothing and editing them does."""
        if self.hub and not Path(self.hub).is_dir():
            return self.hub
        paths = [Path(name) for name in (self.train, self.test, self.classes) if name]
        return hash_files(visible_files(Path(self.hub)) if self.hub else paths)


def visible_files(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(p.startswith(".") for p in path.relative_to(folder).parts)
    ]


def hash_files(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise DisticlError(f"cannot read {path}: {error.strerror}") from None
    return digest.hexdigest()


def locate(dataset: str, task: Task, data_dir: str | None, examples: Path) -> Source:
    """The task's own files come first, then a bundled example, then `data_dir`, then the hub."""
    if task.train and task.test:
        return Source(train=_file(dataset, task.train), test=_file(dataset, task.test))
    if task.example:
        return _in_folder(examples, task.example)
    if data_dir:
        return _in_folder(Path(data_dir).expanduser(), dataset)
    if task.hub:
        return Source(hub=task.hub)
    raise DisticlError(f"tasks.{dataset}: no data; give `train` and `test`, `hub`, or `data_dir`")


def _file(dataset: str, name: str) -> str:
    path = Path(name).expanduser()
    if not path.is_file():
        raise DisticlError(f"tasks.{dataset}: file not found: {name} (looked from {Path.cwd()})")
    if path.suffix.lower() not in SUFFIXES:
        raise DisticlError(f"{name}: {unknown('file type', path.suffix, SUFFIXES)}")
    return str(path)


def _in_folder(parent: Path, name: str) -> Source:
    if not parent.is_dir():
        raise DisticlError(f"data_dir: folder not found: {parent}")
    folder = parent / name
    if not folder.is_dir():
        present = ", ".join(sorted(p.name for p in parent.iterdir() if p.is_dir())) or "none"
        raise DisticlError(f"data_dir: folder not found: {folder}; the folders there: {present}")
    found = {}
    for split in ("train", "test"):
        paths = [path for suffix in SUFFIXES if (path := folder / f"{split}{suffix}").is_file()]
        if len(paths) != 1:
            names = ", ".join(split + suffix for suffix in SUFFIXES)
            raise DisticlError(f"{folder} must hold exactly one of: {names}")
        found[split] = str(paths[0])
    classes = folder / "classes.txt"
    return Source(**found, classes=str(classes) if classes.is_file() else None)
