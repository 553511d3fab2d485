"""What a person sees of a run: warnings, one display of its progress, and why it failed."""

import re
import sys
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from threading import Lock
from typing import TextIO

from tqdm import tqdm

from disticl.errors import printable
from disticl.files import read_json
from disticl.runner import records
from disticl.runner.forecast import Forecast
from disticl.runner.status import failure

_OURS = re.compile(r"(\[[\w.-]+\] )?((Warning|Error): .*)")
_FAILED_JOB = re.compile(r"Error in (?:rule|group) ([\w-]+)")
_MOST_FAILURES = 3
_LOCKED = (
    "another run is using this folder, or one was killed. If none is running, run the same "
    "command once with --unlock"
)


class Console:
    """Copies Snakemake's output to `log`, and with `verbose` to the terminal too."""

    def __init__(self, folder: Path, log: TextIO, verbose: bool) -> None:
        self._folder, self._log, self._verbose = folder, log, verbose
        self._began, self._lock = time.time(), Lock()
        self._run: records.Record = {}
        self._forecast: Forecast | None = None
        self._bar: tqdm | None = None
        self._next_line = 0.0
        self._warned: set[str] = set()
        self._errors: list[str] = []
        self._tail: deque[str] = deque(maxlen=200)

    def copy(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._log.write(line)
            self._log.flush()
            self._tail.append(line.strip())
            ours = _OURS.fullmatch(line.strip())
            # A job's error is in its record, and Snakemake's on a lock takes several lines.
            if ours and ours[3] == "Error" and not ours[1] and "be locked" not in line:
                self._errors.append(ours[2])
            if self._verbose:
                sys.stderr.write(line)
            elif ours and ours[3] == "Warning" and ours[2] not in self._warned:
                self._warned.add(ours[2])
                with self._lock:
                    tqdm.write(ours[2], sys.stderr)

    def refresh(self) -> None:
        """A terminal gets a bar. A pipe gets a line now and then, ever more rarely."""
        if not (self._find_run() and self._forecast) or self._verbose:
            return
        elapsed = time.time() - self._began
        with self._lock:
            if sys.stderr.isatty():
                outlook, form = self._forecast.now(), "{bar:20} {percentage:3.0f}% {desc}"
                if self._bar is None:
                    self._bar = tqdm(total=1, bar_format=form, leave=False, dynamic_ncols=True)
                self._bar.n = outlook.share
                self._bar.set_description_str(outlook.text)
            elif (outlook := self._forecast.now()) and elapsed >= self._next_line:
                self._next_line = elapsed + min(max(15, elapsed / 2), 1800)
                print(outlook.text, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def causes(self) -> list[str]:
        """Why the run failed, with the log to read for each cause."""
        self._find_run()
        found = {
            cause: f"Error: {job['rule']} failed: {cause}\nLog: {job['log']}"
            for job in self._run.get("jobs", [])
            if (cause := failure(records.job_record(job["log"])))
        }
        if found:
            return list(found.values())[:_MOST_FAILURES]
        return [f"{self._errors[0] if self._errors else self._last_words()}\nLog: {self._log.name}"]

    def _last_words(self) -> str:
        text = "\n".join(self._tail)
        if "LockException" in text:
            return f"Error: {_LOCKED}"
        if failed := _FAILED_JOB.search(text):
            return f"Error: {failed[1]} ended without saying why; did it run out of memory or time?"
        return f"Error: {printable(' '.join(list(filter(None, self._tail))[-3:]))[-500:]}"

    def _find_run(self) -> bool:
        if not self._run:
            run = read_json(records.run_path(self._folder))
            if run.get("started", 0) >= self._began:
                self._run, self._forecast = run, Forecast(run)
        return bool(self._run)
