"""Bring into the manual the files and folders of the repository that its pages link to.

The pages keep links such as `../results/reference/cpu/`, which also work on a forge.
"""

import os
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DOCS, README = ROOT / "docs", ROOT / "README.md"
_LINK = re.compile(r"(?<=\]\()(?![a-z]+:|/)[^)#\s]+")
_SOURCES = ("", ".py", ".smk", ".yaml", ".yml", ".toml", ".txt", ".cff")  # shown as pages


def address(path: Path) -> str:
    """Where the manual has this file or folder."""
    if path == README:
        return "index.md"
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    place = f"repository/{path.relative_to(ROOT).as_posix()}"
    return place if is_copied(path) or path.suffix == ".md" else f"{place}.md"


def is_copied(path: Path) -> bool:
    return path.is_file() and path.suffix not in (*_SOURCES, ".md")


def page(path: Path) -> tuple[str, list[Path]]:
    """Its Markdown with the manual's links, and what they lead to. A broken link stays broken."""
    folder, targets = path if path.is_dir() else path.parent, []

    def relink(link: re.Match[str]) -> str:
        target = Path(os.path.normpath(folder / link[0]))
        if not (target.is_relative_to(ROOT) and target.exists()):
            return link[0]
        targets.append(target := README if target in (ROOT, DOCS) else target)
        return os.path.relpath(address(target), Path(address(path)).parent)

    if path.is_dir():
        return _LINK.sub(relink, _listing(path)), targets
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        return _LINK.sub(relink, text), targets
    return f"# {path.relative_to(ROOT)}\n\n````text\n{text}\n````\n", []


def _listing(folder: Path) -> str:
    """It shows the folder's tables and pictures, and links to the rest."""
    shown, links = [], []
    for path in sorted(folder.glob("[!._]*")):
        if path.suffix == ".md":
            shown.append(path.read_text(encoding="utf-8"))
        elif path.suffix == ".png":
            shown.append(f"![{path.stem}]({path.name})")
        else:
            links.append(f"- [`{path.name}{'/' * path.is_dir()}`]({path.name})")
    return "\n\n".join([f"# {folder.relative_to(ROOT)}", *shown, "\n".join(links)])
