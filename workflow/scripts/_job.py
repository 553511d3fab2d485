"""What every script imports first. `run` calls its `main` with the rule's files and settings."""

import os
import sys
from collections.abc import Callable

# A conda environment holds the dependencies only; disticl comes from the copy that is in use.
if library := os.environ.get("DISTICL_LIBRARY"):
    sys.path.append(library)


def run(main: Callable[..., None]) -> None:
    from disticl.runner.job import run_job

    run_job(main, sys.modules["__main__"].snakemake)
