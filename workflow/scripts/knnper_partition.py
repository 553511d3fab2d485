"""Partition the examples, and split each client's into training, validation and test."""

from pathlib import Path
from typing import Any

from _job import run

from disticl.knnper.data.examples import Samples
from disticl.knnper.data.split import split_clients


def main(out: Path, examples: Path, **settings: Any) -> None:
    split_clients(Samples.load(examples), **settings).save(out)


if __name__ == "__main__":
    run(main)
