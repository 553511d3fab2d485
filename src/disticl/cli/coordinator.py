"""The commands of a consortium's coordinator."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, echo

from disticl.base.errors import DisticlError, print_warning, printable
from disticl.cli.deployments import study_settings
from disticl.cli.options import Embedding, FromStudy, InvitationFile, NoWait, OwnFolder

if TYPE_CHECKING:
    from disticl.consortium.coordinator.combine import Outcome
    from disticl.consortium.coordinator.invite import Protection
    from disticl.consortium.protocol.terms import Terms
    from disticl.icl.settings.tasks import Task


def invite(
    folder: Annotated[
        str | None, Argument(help="A directory or an fsspec URL that all sites can reach.")
    ] = None,
    sites: Annotated[list[str] | None, Option("--site", help="A member's name; repeat it.")] = None,
    labels: Annotated[
        list[str] | None, Option("--label", help="A label; repeat it for each.")
    ] = None,
    label_file: Annotated[
        Path | None, Option("--labels", help="A UTF-8 file with a label on each line.")
    ] = None,
    out: Annotated[Path, Option(help="Where to save the invitation.")] = Path("team.invitation"),
    epsilon: Annotated[
        float | None, Option(help="The bound on what can be learnt of one row; by default 3.")
    ] = None,
    privacy_delta: Annotated[float | None, Option(help="The δ that goes with it.")] = None,
    colluding: Annotated[
        int | None, Option(help="How many members may pool what they know; by default 1.")
    ] = None,
    steps: Annotated[
        int | None, Option(help="How often a site uploads sums; by default 6, and 1 is once.")
    ] = None,
    min_sites: Annotated[
        int | None, Option(help="How few sites may finish a round; by default more than half.")
    ] = None,
    unprotected: Annotated[
        bool,
        Option("--unprotected", help="Exact sums, so the model shows whose texts are in it."),
    ] = False,
    min_group: Annotated[
        int | None, Option(help="Unprotected: a label needs this many texts in all; by default 20.")
    ] = None,
    features: Annotated[
        Literal["rich", "plain"] | None,
        Option(help="Unprotected: the default is rich, which adds the texts' words."),
    ] = None,
    after: Annotated[
        Path | None, Option(help="The last round's invitation: add new rows, or start it again.")
    ] = None,
    afresh: Annotated[
        bool, Option("--afresh", help="With --after: fit a new model to today's rows.")
    ] = False,
    drop: Annotated[list[str] | None, Option(help="With --after: a member that leaves.")] = None,
    *,
    study: FromStudy,
    embedding: Embedding,
) -> None:
    """Open a round of a consortium, and write the invitation to send to its sites."""
    from disticl.consortium.coordinator.invite import Changes, Protection, invite, next_round
    from disticl.consortium.protocol.exchange import Exchange
    from disticl.tables.label_map import read_lines
    from disticl.tables.labels import spell

    sites = sites or []
    listed = read_lines(label_file) if label_file else []
    labels = [spell(label) for label in (labels or []) + listed]
    protection = Protection(
        epsilon, privacy_delta, colluding, steps, unprotected, features, min_group
    )
    if after:
        if embedding.given or study.given or protection != Protection(unprotected=unprotected):
            raise DisticlError(
                "--after keeps the last round's protection and models, and changes only sites and "
                "labels"
            )
        changes = Changes(sites, drop or [], labels, min_sites, afresh, unprotected)
        terms, closed = next_round(Exchange.open(after, folder), out, changes)
        if closed:
            echo(
                "The last round did not finish, and is closed. A site that had sent its sums to it "
                "must pass --release-again."
            )
    elif drop or afresh or not folder:
        raise DisticlError("give FOLDER for a first round; --drop and --afresh need --after")
    else:
        models = embedding.features()
        if study.given:  # the study supplies what the flags leave open
            from disticl.icl.site_files import site_and_label_names

            needs_epsilon = epsilon is None and not unprotected
            models, task = study_settings(study, embedding, prefer_private=needs_epsilon)
            named = site_and_label_names(task)
            sites = sites or named["sites"]
            labels = labels or named["labels"]
            protection = _with_study(protection, task)
        terms = invite(folder, out, sites, labels, models, protection, min_sites)
    _print_next_steps(terms, out, afresh)


def _with_study(protection: "Protection", task: "Task") -> "Protection":
    """Fill in the study's settings for the kind of round that the flags ask for.

    A study without ε does not make a round unprotected.
    """
    from_study: dict[str, Any]
    if protection.unprotected:
        from_study = {"features": task.features, "min_group": task.min_group}
    else:
        from_study = {"epsilon": task.epsilon, "delta": task.privacy_delta, "steps": task.steps}
    unset = {key: value for key, value in from_study.items() if getattr(protection, key) is None}
    return replace(protection, **unset)


def _print_next_steps(terms: "Terms", out: Path, afresh: bool) -> None:
    members = ", ".join(terms.sites)
    echo(printable(f"Saved {out}. Send it to {members}, by another way than the folder."))
    flags = ""
    if terms.epsilon:
        echo(f"The model will be private, with ε = {terms.epsilon:g} for each row.")
    else:
        echo("The model will be unprotected: it shows whose texts are in it.")
        flags += " --unprotected"
    if afresh:
        echo("Its rows are released again, and each site is told what that costs them.")
        flags += " --release-again"
    echo(printable(f"Each runs: disticl join {out.name} ITS_FILE --as ITS_NAME --out MODEL{flags}"))
    echo(printable(f"You run, as this user on this machine: disticl combine {out}"))


def combine(
    invitation: InvitationFile,
    out: Annotated[Path, Option(help="Where to save the shared model.")] = Path(
        "shared.safetensors"
    ),
    report: Annotated[Path | None, Option(help="Where to write the page of results.")] = None,
    without: Annotated[
        list[str] | None, Option(help="Go on without this site, which does not turn up.")
    ] = None,
    folder: OwnFolder = None,
    no_wait: NoWait = False,
) -> None:
    """Add up the sites' masked sums, and fit the shared model to the total."""
    from disticl.consortium.coordinator.combine import combine
    from disticl.consortium.coordinator.report import check_report, write_report
    from disticl.consortium.protocol.exchange import Exchange, NotYetError

    if report:
        check_report(report, [invitation, out])
    exchange = Exchange.open(invitation, folder)
    try:
        outcome = combine(exchange, out, wait=not no_wait, without=without or [])
        _print_outcome(exchange.terms, outcome, out)
        if report:
            write_report(exchange, outcome, report, wait=not no_wait)
            echo(printable(f"Wrote {report}."))
    except NotYetError as awaited:
        echo(printable(f"Waiting for {awaited}. Run this command again later."))


def _print_outcome(terms: "Terms", outcome: "Outcome", out: Path) -> None:
    summary = outcome.summary
    protection = f"private, with ε = {terms.epsilon:g}" if terms.epsilon else "unprotected"
    lines = [
        f"Saved {out}. The model is {protection}.",
        *summary.notes,
        f"The members' fingerprint is {summary.fingerprint}.",
    ]
    for site in terms.sites:
        if site not in summary.stayed:
            rows = "but has its rows" if site in summary.contributed else "and its rows"
            lines.append(f"The round went on without {site} {rows}.")
    for line in lines:
        echo(printable(line))
    counts = zip(terms.labels, outcome.total.counts, strict=False)
    rare = [label for label, count in counts if count == 0]
    if rare and not terms.epsilon:
        print_warning(f"too few texts, so the model never answers: {', '.join(rare)}")
