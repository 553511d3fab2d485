"""Make several data sets into one, with a client for each."""

from pathlib import Path

from disticl.data.combining import merge
from disticl.data.dataset import Dataset


def run(out: Path, parts: list[Path]) -> None:
    merge([Dataset.load(part) for part in parts]).save(out)
