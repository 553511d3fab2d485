"""Call a stage on behalf of a Snakemake script."""

import os
import sys
import traceback
from contextlib import redirect_stderr
from importlib import import_module
from io import TextIOBase
from pathlib import Path
from typing import Any, TextIO

from disticl.errors import DisticlError


class _Echo(TextIOBase):
    """Write to the job's log, and to the terminal with the job's name before each line."""

    def __init__(self, log: TextIO, terminal: TextIO, name: str) -> None:
        self._log, self._terminal, self._name = log, terminal, name

    def write(self, text: str) -> int:
        for line in filter(str.strip, text.splitlines()):
            print(line, file=self._log, flush=True)
            print(f"[{self._name}] {line}", file=self._terminal, flush=True)
        return len(text)


def _paths(value: Any) -> Path | list[Path]:
    return Path(value) if isinstance(value, str) else [Path(item) for item in value]


def run_job(snakemake: Any) -> None:
    """Named inputs and outputs, and the entries of each of `params`, become keyword arguments."""
    # Snakemake limits OpenMP and BLAS to the job's threads, but does not know of the tokenizers'.
    os.environ["RAYON_NUM_THREADS"] = str(snakemake.threads)
    files = [*snakemake.input.items(), *snakemake.output.items()]
    arguments: dict[str, Any] = {name: _paths(value) for name, value in files}
    for group in snakemake.params:
        arguments |= group
    stage = arguments.pop("stage", snakemake.rule)  # each experiment's rule has its own name
    path = Path(snakemake.log[0])
    # The log stays open, because libraries keep the stream that they find when imported.
    log = path.open("w", encoding="utf-8")
    with redirect_stderr(_Echo(log, sys.stderr, path.stem)):
        try:
            import_module(f"disticl.stages.{stage}").run(**arguments)
        except DisticlError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(1)
        except Exception:
            traceback.print_exc()
            sys.exit(1)
