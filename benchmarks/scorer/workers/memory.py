"""A process's peak resident memory, where Linux reports it."""

from contextlib import suppress
from pathlib import Path


def reset_peak(pid: int) -> None:
    """Start a new peak, so that neither loading nor a losing batch size is charged to a job."""
    with suppress(OSError):
        Path(f"/proc/{pid}/clear_refs").write_text("5")


def peak_mib(pid: int) -> float:
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) / 1024
    return float("nan")
