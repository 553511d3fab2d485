"""Notice that a site's file has changed, and hand over its rows once it is whole again."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from disticl.errors import DisticlError, first_line, machine_errors, print_warning
from disticl.live.rows import Reading, Rows

_POLL = 0.25  # seconds, like the next three
_SETTLED = 2.0  # without a write, after which a file counts as whole
_RESTLESS = 4.0  # of writes, after which the operator is told
_WARM_UP = 20.0

Stamp = tuple[int, ...] | None


class Watcher:
    """Make it before the file is first read, so that no edit slips through."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self._path, self._reading = path, reading
        self._served = self._stamp()

    def start(self, replace: Callable[[Rows], None], warm_up: Callable[[], object]) -> None:
        """A site that found all its embeddings stored has not loaded its encoder: `warm_up` does,
        since that takes seconds."""
        threading.Thread(target=self._watch, args=(replace, warm_up), daemon=True).start()

    def _watch(self, replace: Callable[[Rows], None], warm_up: Callable[[], object]) -> None:
        seen, warm, warned = self._served, False, False
        started = written = calm = time.monotonic()
        while True:
            time.sleep(_POLL)
            stamp, now = self._stamp(), time.monotonic()
            if stamp != seen:
                seen, written = stamp, now
            if stamp == self._served:
                calm, warned = now, False
            elif now - written >= _SETTLED:
                self._attempt(lambda: self._reload(replace))
            elif now - calm > _RESTLESS and not warned:
                warned = True
                print_warning(f"{self._path} is still changing; the old rows stay in service")
            if not warm and (stamp != self._served or now - started > _WARM_UP):
                warm = True
                self._attempt(warm_up)

    def _reload(self, replace: Callable[[Rows], None]) -> None:
        self._served = self._stamp()  # a file that fails is tried again only when it has changed
        rows = self._reading.rows(self._path)
        if self._stamp() == self._served:
            replace(rows)

    def _attempt(self, step: Callable[[], object]) -> None:
        try:
            with machine_errors():
                step()
        except Exception as error:  # the watch must go on, whatever a reader or the encoder raised
            reason = str(error) if isinstance(error, DisticlError) else first_line(error)
            print_warning(f"{reason}; the old rows stay in service")

    def _stamp(self) -> Stamp:
        try:
            found = self._path.stat()
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
