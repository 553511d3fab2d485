"""The `disticl` command. Each command imports what it needs, so that help comes at once."""

from importlib.metadata import version
from typing import Annotated

import typer

from disticl.errors import DisticlError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"disticl {version('disticl')}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """In-context learning when labelled examples sit with many clients and cannot be pooled."""


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[STUDY] [SNAKEMAKE OPTIONS]",
            help="A YAML file or a bundled study (quick, cpu, paper, retrieval), by default "
            "quick; then options for Snakemake, such as --profile slurm or --config KEY=VALUE.",
        ),
    ] = None,
    cores: Annotated[str | None, typer.Option(help="Cores to use; by default all.")] = None,
    plan: Annotated[
        bool, typer.Option("--plan", help="Run nothing; estimate jobs, tokens and time.")
    ] = False,
) -> None:
    """Run a study, writing to results/ in this folder."""
    from disticl.cli.running import Invocation

    try:
        invocation = Invocation(arguments or [], cores)
        if plan:
            typer.echo(invocation.estimate())
            return
        if code := invocation.run():
            raise typer.Exit(code)
        typer.echo(invocation.table())
    except DisticlError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
