"""Turn a command's options into the arguments that open a federation."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import echo

import disticl
from disticl.base.errors import DisticlError, printable
from disticl.cli.options import Answering, Choices, Clients, Columns, Embedding, FromStudy
from disticl.llm.names import NO_LLM

if TYPE_CHECKING:
    from disticl.icl.settings.tasks import Task
    from disticl.live.federation.from_study import SavedCase
    from disticl.model.features import FeatureSpec
    from disticl.tables.columns import TextColumn

SETTLED = "is the study's to set; leave it out, or change the study and run it again"


def study_settings(
    study: FromStudy, flags: Embedding, prefer_private: bool = False
) -> tuple["FeatureSpec", "Task"]:
    """Return the features and the task that a study's YAML file sets."""
    from disticl.icl.site_files import read_case

    options, task = read_case(study.path, study.case, prefer_private)
    flags.refuse(SETTLED, but=("encoder",))  # which may pin a revision, or name this machine's copy
    keys = {"encoder", "normalize", "query_prefix", "passage_prefix", "feature_model"} - flags.given
    features = replace(flags, **options.model_dump(include=keys)).features()
    return replace(features, template=task.numbered_template, whole_texts=options.whole_texts), task


def saved_case(study: FromStudy, llm: str | None = None, any_llm: bool = True) -> "SavedCase":
    """Open the part of a finished study that the options choose."""
    from disticl.live.federation.from_study import SavedCase

    return SavedCase.open(study.path, {**study.case, "llm": llm}, any_llm)


def query_column(
    file: Path, columns: Columns, study: FromStudy, llm: str | None = None
) -> "TextColumn":
    """Return the text column of a file of queries: the one named, or the study's, or None."""
    from disticl.tables.formats.unpacking import file_type

    named: TextColumn = columns.reading["text_column"]
    is_list = file_type(file) == ".txt"
    if not study.study:
        # With a label column, the options describe the clients' files and not a plain list.
        return None if is_list and columns.label_column else named
    if named or is_list:
        return named
    task = saved_case(study, llm).task
    has_header = not columns.no_header
    return task.text_column if task.own_files and task.header == has_header else None


def client_reading(file: Path | None, columns: Columns, study: FromStudy) -> dict[str, Any]:
    """Return the column options that apply to the clients' files, beside a `file` of queries.

    They all do if there is no such file, or if a label column is named, which only clients have.
    """
    if study.study:
        of_queries = ("text_column", "encoding", "no_header", "header_rows")
        columns.refuse(SETTLED, but=of_queries if file else ())
    if columns.label_column or not file:
        return columns.reading
    if len(columns.text_column or ()) > 1:  # the template names them too
        return {"text_column": columns.text_column}
    return {}


def from_flags(clients: Clients, embedding: Embedding, **more: Any) -> "disticl.Federation":
    """Open a federation without a study. `more` are further arguments of `Federation`."""
    if not (clients.clients or more.get("model")):
        raise DisticlError("give --client for each site, or --study or --model")
    return disticl.Federation(**clients.values(), **embedding.values(), **more)


def from_study(
    study: FromStudy, clients: Clients, embedding: Embedding, choices: Choices | None = None
) -> "disticl.Federation":
    """Open a finished study's federation: to answer with these `choices`, or else to train."""
    from disticl.live.federation.federation import deploy
    from disticl.live.federation.from_study import deployment_of
    from disticl.live.federation.sites import Connections

    embedding.refuse(SETTLED)
    if choices is None:
        deployment = deployment_of(saved_case(study), clients.clients, None)
    else:
        case = saved_case(study, choices.llm, any_llm=False)
        deployment = deployment_of(case, clients.clients, choices.method)
        if fitted := choices.allocator or choices.model:
            deployment = deployment.with_fitted(fitted, choices.method)
        elif not choices.method:
            note = f"Answering by the study's {deployment.method}"
            if others := [name for name in deployment.runs if name != deployment.method]:
                note += f"; --method chooses among its others: {', '.join(others)}"
            echo(printable(note), err=True)
    options = clients.values("timeout", "ca_file", "ledger", "plain_http")
    return deploy(deployment, Connections(tokens=None, **options))


def for_answers(
    study: FromStudy,
    clients: Clients,
    embedding: Embedding,
    choices: Choices,
    answering: Answering,
    reading: dict[str, Any],
) -> tuple["disticl.Federation", dict[str, Any]]:
    """Open the federation that is to answer, and return it with the arguments for `ask_many`."""
    asking = choices.values("method", "seed", "max_distance", "min_confidence")
    if study.given:
        answering.refuse(SETTLED)
        return from_study(study, clients, embedding, choices), asking
    asking["allocator"] = choices.allocator
    asking.update(answering.values("k", "buffer", "budget", "prices", "spending_cap"))
    federation = from_flags(
        clients,
        embedding,
        llm=_parse_llm(choices.llm, answering),
        model=choices.model,
        template=answering.template.replace(r"\n", "\n"),
        separator=answering.separator.replace(r"\n", "\n"),
        label_words=_parse_label_words(answering.label_words or []),
        **answering.values(
            "mix", "calibrate", "order", "scoring", "instruction", "vote_scale", "proxy"
        ),
        **reading,
    )
    return federation, asking


def _parse_llm(name: str | None, answering: Answering) -> dict[str, Any] | str | None:
    """Return the LLM's name, or with further options an entry like those of a study's `llms`."""
    from disticl.study.settings.reading import parse

    flags = answering.values("endpoint", "api_key_env", "chat")
    entry = {key: value for key, value in flags.items() if value}
    if not (entry or answering.llm_settings):
        return name
    if not name or name == NO_LLM:
        raise DisticlError("--endpoint, --api-key-env, --chat and --llm-setting need --llm")
    entry["name"] = name
    options: dict[str, Any] = {}
    for pair in answering.llm_settings or []:
        key, _, value = pair.partition("=")
        if not value:
            raise DisticlError("--llm-setting takes KEY=VALUE, such as alternatives=0")
        if key == "skip":
            raise DisticlError("`skip` is for studies; to answer without the LLM, leave out --llm")
        target = options if key.startswith("options.") else entry
        field = key.removeprefix("options.")
        if field in target:
            raise DisticlError(f"the LLM's `{key}` is given twice; keep one of them")
        nested = value.startswith(("{", "["))
        target[field] = parse(value, f"--llm-setting {key}") if nested else value
    if options:
        if "options" in entry:
            raise DisticlError("give --llm-setting either `options` or options.NAME, not both")
        entry["options"] = options
    return entry


def _parse_label_words(pairs: list[str]) -> dict[str, str]:
    words = {}
    for pair in pairs:
        label, _, word = pair.rpartition("=")
        if not (label and word):
            raise DisticlError("--label-word takes LABEL=WORD")
        words[label] = word
    return words
