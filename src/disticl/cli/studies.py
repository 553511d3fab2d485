"""The commands that run a study and follow it."""

from typing import Annotated

import typer


def run(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[STUDY] [SNAKEMAKE OPTIONS]",
            help="A YAML file or a bundled study (quick, cpu, paper, paper_cpu, retrieval, "
            "beyond, large, ridge, prompts, knnper, knnper_paper), by default quick; then "
            "experiments to run "
            "alone, and options for Snakemake, such as --profile slurm or --config "
            "KEY=VALUE.",
        ),
    ] = None,
    cores: Annotated[str | None, typer.Option(help="Cores to use; by default all.")] = None,
    plan: Annotated[
        bool, typer.Option("--plan", help="Run nothing; estimate jobs, tokens and time.")
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show Snakemake's output, and not only log it.")
    ] = False,
) -> None:
    """Run a study, writing to results/ in this folder."""
    from disticl.runner.invocation import Invocation

    invocation = Invocation(arguments or [], cores)
    if plan:
        typer.echo(invocation.estimate())
    else:
        raise typer.Exit(invocation.run(verbose))


def status(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[STUDY] [--config KEY=VALUE...]", help="The study, as given to `disticl run`."
        ),
    ] = None,
) -> None:
    """Say what is done, running, failed and left of a study."""
    from disticl.runner.invocation import Invocation
    from disticl.runner.status import describe

    typer.echo(describe(Invocation(arguments or [], None).plan()))
