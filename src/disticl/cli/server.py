"""The commands that the server runs against its sites."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, echo

import disticl
from disticl.cli.files import Encoding, NoHeader, TextColumn, warn
from disticl.cli.site import EncoderName, FeatureModelName, PublicFile
from disticl.errors import DisticlError, printable
from disticl.settings.names import DEFAULT_ENCODER, FEWEST_PUBLIC, Order, Scoring

if TYPE_CHECKING:
    from disticl.live.asking import Answer

_CLIENT = Option("--client", help="A file or a site's URL; repeat for each.")
Clients = Annotated[list[str], _CLIENT]
K = Annotated[int, Option("--k", help="Examples behind an answer.")]
Seed = Annotated[int, Option(help="For whatever is drawn at random.")]
Timeout = Annotated[float, Option(help="Seconds to wait for a site in each round.")]
CaFile = Annotated[Path | None, Option(help="PEM certificates to trust for HTTPS sites.")]
LedgerPath = Annotated[
    Path | None, Option("--ledger", help="By default ~/.local/state/disticl/ledger.sqlite.")
]
ClientLabels = Annotated[
    str | None,
    Option(help="In the clients' files. With it, the other options on files describe those too."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]

_DECIDERS = {
    "llm": "the LLM",
    "vote": "the vote",
    "both": "the LLM and the vote",
    "ridge": "the ridge model",
    "none": "nothing",
}


def ask(
    text: Annotated[str | None, Argument(help="The text to classify.")] = None,
    file: Annotated[Path | None, Option(help="Or a file of texts: a table, or .txt.")] = None,
    clients: Annotated[list[str] | None, _CLIENT] = None,
    k: K = 8,
    method: Annotated[
        str | None, Option(help="By default two_phase, or the allocator's method.")
    ] = None,
    allocator: Annotated[Path | None, Option(help="A file from `disticl fit`.")] = None,
    buffer: Annotated[int, Option(help="For learned: extra examples from each site.")] = 0,
    budget: Annotated[str, Option(help="Examples to ask for in all, such as 10 or 1.25k.")] = "k",
    prices: Annotated[
        list[float] | None, Option("--price", help="Per example; repeat for each client.")
    ] = None,
    spending_cap: Annotated[float | None, Option(help="The most that a text may cost.")] = None,
    proxy: Annotated[
        Path | None, Option(help="For proxy_only and label_rule: the server's own examples.")
    ] = None,
    llm: Annotated[
        str | None, Option(help="A causal model; without one the examples vote.")
    ] = None,
    endpoint: Annotated[str | None, Option(help="An OpenAI-compatible API with the LLM.")] = None,
    api_key_env: Annotated[str | None, Option(help="The variable that holds its key.")] = None,
    chat: Annotated[bool, Option("--chat", help="Use the LLM's chat template or API.")] = False,
    mix: Annotated[float, Option(help="The vote's weight beside the LLM, from 0 to 1.")] = 0,
    calibrate: Annotated[bool, Option("--calibrate", help="Contextual calibration.")] = False,
    instruction: Annotated[str, Option(help="The prompt's first line.")] = "",
    template: Annotated[
        str, Option(help=r"One example in the prompt; \n is a line break.")
    ] = r"{text}\nLabel: {label}",
    seed: Seed = 0,
    encoder: EncoderName = DEFAULT_ENCODER,
    text_column: TextColumn = None,
    timeout: Timeout = 10,
    ca_file: CaFile = None,
    ledger: LedgerPath = None,
    as_json: AsJson = False,
    order: Annotated[Order, Option(help="Of the examples in the prompt.")] = "nearest_last",
    scoring: Annotated[Scoring, Option(help="How the LLM ranks the labels.")] = "likelihood",
    label_column: ClientLabels = None,
    encoding: Encoding = None,
    no_header: NoHeader = False,
    separator: Annotated[str, Option(help=r"Between examples; \n is a line break.")] = r"\n",
    label_words: Annotated[
        list[str] | None,
        Option("--label-word", help="LABEL=WORD, for the prompt; repeat for each."),
    ] = None,
    vote_scale: Annotated[float, Option(help="An example weighs exp(-distance / this).")] = 1,
    model: Annotated[
        Path | None, Option(help="A ridge model from `disticl fit`. It needs no client.")
    ] = None,
    feature_model: FeatureModelName = None,
    public: PublicFile = None,
) -> None:
    """Answer a text, or a file of them, from the sites' examples."""
    if (text is None) == (file is None):
        raise DisticlError("give either a text or --file")
    texts, reading = _read(file, text_column, label_column, encoding, no_header)
    served = {"endpoint": endpoint, "api_key_env": api_key_env, "chat": chat}
    if any(served.values()) and not llm:
        raise DisticlError("--endpoint, --api-key-env and --chat need --llm")
    if not (clients or model):
        raise DisticlError("give --client for each site, or --model")
    words = [pair.rpartition("=")[::2] for pair in label_words or []]
    if not all(map(all, words)):
        raise DisticlError("--label-word takes LABEL=WORD")
    with disticl.Federation(
        clients or [],
        separator=separator.replace(r"\n", "\n"),
        label_words=dict(words),
        vote_scale=vote_scale,
        model=model,
        feature_model=feature_model,
        public=public,
        llm={"name": llm} | served if llm and any(served.values()) else llm,
        mix=mix,
        calibrate=calibrate,
        order=order,
        scoring=scoring,
        encoder=encoder,
        instruction=instruction,
        template=template.replace(r"\n", "\n"),
        proxy=proxy,
        timeout=timeout,
        ca_file=ca_file,
        ledger=ledger,
        **reading,
    ) as federation:
        for answer in federation.ask_many(
            texts if file else [str(text)],
            k=k,
            method=method,
            allocator=allocator,
            buffer=buffer,
            budget=budget,
            prices=prices or (),
            spending_cap=spending_cap,
            seed=seed,
        ):
            echo(json.dumps(asdict(answer)) if as_json else _describe(answer))


def _read(
    file: Path | None,
    text_column: str | None,
    label_column: str | None,
    encoding: str | None,
    no_header: bool,
) -> tuple[list[str], dict[str, Any]]:
    """The queries in `file`, and the options for the clients' files.

    The options describe `file`. They describe the clients' files if it is absent or if a label
    column is named, which only those have.
    """
    from disticl.data.columns import Dialect
    from disticl.data.files import read_queries

    dialect, texts = Dialect(encoding, not no_header), []
    if file:
        listed = bool(label_column) and file.suffix.lower() == ".txt"
        texts = read_queries(file, None if listed else text_column, warn, dialect)
    columns = {"text_column": text_column, "label_column": label_column}
    return texts, columns | vars(dialect) if label_column or not file else {}


def _describe(answer: "Answer") -> str:
    odds = sorted(answer.probabilities.items(), key=lambda item: -item[1])[:10]
    lines = [
        f"Text: {printable(answer.text)}",
        f"Answer: {printable(answer.label)}",
        "Probabilities: " + ", ".join(f"{printable(label)} {p:.2f}" for label, p in odds),
        f"Decided by: {_DECIDERS[answer.decided_by]}; examples used: {answer.examples_used}",
    ]
    for client, count in answer.examples_sent.items():
        failure = f"; UNREACHABLE: {answer.reasons[client]}" if client in answer.reasons else ""
        lines.append(
            f"{client}: {count} examples, {answer.distances_sent[client]} distances{failure}"
        )
        lines += [
            f"  {e.distance:.3f}  {printable(e.label)}  {printable(e.text or '(no text shared)')}"
            for e in answer.examples
            if e.client == client
        ]
    examples, distances = sum(answer.examples_sent.values()), sum(answer.distances_sent.values())
    spent = f", {answer.spent:g} spent" * (answer.spent > 0)
    return "\n".join([*lines, f"Bill: {examples} examples, {distances} distances{spent}\n"])


def fit(
    clients: Clients,
    file: Annotated[
        Path | None, Argument(help="Texts like the queries to come, unlabelled. Not for ridge.")
    ] = None,
    out: Annotated[Path, Option(help="Where to save it.")] = Path("allocator.safetensors"),
    k: K = 8,
    method: Annotated[str, Option(help="learned (the paper's), joint or ridge.")] = "learned",
    delta: Annotated[int, Option(help="The step between budget levels.")] = 2,
    quant_ratio: Annotated[float, Option(help="From where a budget is rounded up.")] = 0.5,
    seed: Seed = 0,
    encoder: EncoderName = DEFAULT_ENCODER,
    text_column: TextColumn = None,
    timeout: Timeout = 10,
    ca_file: CaFile = None,
    ledger: LedgerPath = None,
    label_column: ClientLabels = None,
    encoding: Encoding = None,
    no_header: NoHeader = False,
    feature_model: FeatureModelName = None,
    public: PublicFile = None,
) -> None:
    """Train an allocator on the sites' distances, or a ridge model on their statistics."""
    if (method == "ridge") == bool(file):
        raise DisticlError("ridge needs no FILE of texts, and the other methods need one")
    texts, reading = _read(file, text_column, label_column, encoding, no_header)
    with disticl.Federation(
        clients,
        encoder=encoder,
        timeout=timeout,
        ca_file=ca_file,
        ledger=ledger,
        feature_model=feature_model,
        public=public,
        **reading,
    ) as federation:
        distances = federation.fit(
            texts, out, k=k, method=method, delta=delta, quant_ratio=quant_ratio, seed=seed
        )
    bill = f"Bill: {distances} distances for {len(texts)} texts"
    echo(f"Saved {out}. {bill if file else 'Pass it to `disticl ask --model`'}")


def publish(
    file: Annotated[Path, Argument(help="Texts like the queries, which anyone may see.")],
    labels: Annotated[list[str], Option("--label", help="Repeat it for each class.")],
    out: Annotated[Path, Option(help="Where to save it.")] = Path("public.json"),
    template: Annotated[
        str, Option(help=r"The feature model reads it up to {label}; \n is a line break.")
    ] = r"{text}\nLabel: {label}",
    text_column: TextColumn = None,
    encoding: Encoding = None,
    no_header: NoHeader = False,
) -> None:
    """Write what private sites need from the server: the labels, the cue and texts to whiten by."""
    from disticl.live.public import Public
    from disticl.settings.validation import validate

    texts = list(dict.fromkeys(_read(file, text_column, None, encoding, no_header)[0]))
    if len(texts) < FEWEST_PUBLIC:
        raise DisticlError(f"{file}: give at least {FEWEST_PUBLIC} different texts; 200 are better")
    if out.exists():
        raise DisticlError(f"{out} exists, and sites may have used it; choose another --out")
    wording = {"template": template.replace(r"\n", "\n"), "labels": labels}
    validate(Public, wording | {"texts": texts}).save(out)
    echo(f"Saved {out}, with {len(labels)} labels and {len(texts)} texts. Give it to every site")


def ledger(
    clients: Clients,
    encoder: EncoderName = DEFAULT_ENCODER,
    timeout: Timeout = 10,
    ca_file: CaFile = None,
    ledger: LedgerPath = None,
    as_json: AsJson = False,
    text_column: TextColumn = None,
    label_column: ClientLabels = None,
    encoding: Encoding = None,
    no_header: NoHeader = False,
) -> None:
    """Compare the server's ledger with each site's. Fails unless they all agree."""
    _, reading = _read(None, text_column, label_column, encoding, no_header)
    with disticl.Federation(
        clients, encoder=encoder, timeout=timeout, ca_file=ca_file, ledger=ledger, **reading
    ) as federation:
        ledgers, spent = federation.ledgers(), federation.privacy_spent()
    if not ledgers:
        raise DisticlError("only sites reached by URL keep a ledger")
    lines = [
        f"{url}: {_totals(sides) if sides else 'unreachable'}" for url, sides in ledgers.items()
    ]
    lines += [
        f"{url}: ε = {own['epsilon']:g} and δ = {own['delta']:g} spent; releases: {own['releases']}"
        for url, own in spent.items()
    ]
    shown = ledgers | {url: {**(ledgers[url] or {}), "privacy": own} for url, own in spent.items()}
    echo(json.dumps(shown) if as_json else "\n".join(lines))
    if not all(sides and sides["server"] == sides["site"] for sides in ledgers.values()):
        raise Exit(1)


def _totals(sides: dict[str, dict[str, int]]) -> str:
    totals = [f"{n} {b['examples']} examples, {b['distances']} distances" for n, b in sides.items()]
    return "; ".join([*totals, "they agree" if sides["server"] == sides["site"] else "THEY DIFFER"])
