"""What every script imports first. `run` calls its `main` with the rule's files and settings."""

import atexit
import gc
import os
import sys
from collections.abc import Callable

# A conda environment holds the dependencies only; disticl comes from the copy that is in use.
if library := os.environ.get("DISTICL_LIBRARY"):
    sys.path.append(library)


def run(main: Callable[..., None]) -> None:
    from disticl.runner.job import run_job

    # torch and transformers bring a million objects that never die. Searching them for garbage,
    # as they are imported and again at exit, takes a fifth of a short job's time.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    run_job(main, sys.modules["__main__"].snakemake)
