"""Put every experiment's section and the manifest on one page."""

import json
from pathlib import Path

from disticl.report.folders import remove_outdated
from disticl.report.page import render


def run(out: Path, manifest: Path, sections: list[Path], shown: list[Path]) -> None:
    """`shown` are the study's tables and figures."""
    facts, *parts = (json.loads(path.read_bytes()) for path in [manifest, *sections])
    out.write_text(render(parts, facts, out.parent), encoding="utf-8")
    remove_outdated(out.parent, {*sections, *shown})
