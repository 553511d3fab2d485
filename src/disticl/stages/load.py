"""Bring a data set into the store."""

from pathlib import Path
from typing import Any

from disticl.config.sources import Source
from disticl.data.loading import load_dataset


def run(out: Path, source: dict[str, Any], **settings: Any) -> None:
    load_dataset(Source(**source), **settings).save(out)
