"""Give a new environment this one's copies of a wheel's dependencies, and no other package.

Installing and compiling them again would take minutes. pip still checks them against the wheel,
and installs any that is missing.
"""

import os
import shutil
import zipfile
from importlib import metadata
from importlib.util import cache_from_source
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def needed(requirements, extra, found):
    """Adds to `found` each distribution's name that they lead to, with each extra asked of it."""
    for requirement in map(Requirement, requirements or ()):
        if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
            continue
        name = canonicalize_name(requirement.name)
        for asked in ("", *requirement.extras):
            if (name, asked) not in found:
                found.add((name, asked))
                needed(metadata.requires(name), asked, found)
    return found


def link(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:  # another file system
        shutil.copy2(source, target)


def lend_dependencies(wheel, site_packages):
    (folder,) = (own for own in zipfile.Path(wheel).iterdir() if own.name.endswith(".dist-info"))
    names = {name for name, _ in needed(metadata.PathDistribution(folder).requires, "", set())}
    present = {own.name for own in metadata.distributions(path=[str(site_packages)])}
    for distribution in map(metadata.distribution, names - present):
        files = {Path(file) for file in distribution.files if file.parts[0] != ".."}
        files |= {Path(cache_from_source(file)) for file in files if file.suffix == ".py"}
        for file in files:
            source = Path(distribution.locate_file(file))
            if source.exists() and not (site_packages / file).exists():
                link(source, site_packages / file)
