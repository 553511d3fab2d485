"""The commands with which anyone reproduces the reference results."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo


def data(
    folder: Annotated[Path, Argument(help="Where to put them; a study's data_dir.")],
    names: Annotated[
        list[str] | None,
        Argument(metavar="[NAME...]", help="Data sets, such as subj or nlbse; by default all."),
    ] = None,
    origin: Annotated[
        str | None,
        Option("--from", help="A mirror's URL or a folder of clones, in place of GitHub."),
    ] = None,
) -> None:
    """Build the data sets of the reference studies from their public sources."""
    from disticl.data.published.build import build

    build(folder.expanduser(), names or [], origin, echo)
    echo(f"Studies read them with --config data_dir={shlex.quote(str(folder))}")
