"""Keep a study's folders of tables and figures in step with its metrics.csv."""

from collections.abc import Collection, Sequence
from pathlib import Path


def remove_outdated(current: Sequence[Path], kinds: Collection[str]) -> None:
    """Delete what an experiment that is no longer in the study left beside the current files."""
    suffixes = {path.suffix for path in current}
    for path in current[0].parent.iterdir():
        ours = path.suffix in suffixes and path.stem.rpartition("_")[2] in kinds
        if ours and path not in current:
            path.unlink()
