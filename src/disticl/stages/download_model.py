"""Bring a model into the hub's cache, so that later jobs need no network, and pin its revision."""

import json
from pathlib import Path

from disticl.data.hub import fetch_model
from disticl.storage import FORMATS, whole


def run(out: Path, name: str, revision: str | None) -> None:
    files = fetch_model(name, revision)
    facts = {"version": FORMATS["model"], "revision": files.revision, "megabytes": files.megabytes}
    with whole(out) as temporary:
        temporary.write_text(json.dumps(facts) + "\n")


def pinned_revision(path: Path) -> str:
    return str(json.loads(path.read_text())["revision"])
