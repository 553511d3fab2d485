"""Options that several commands share. A command takes a whole group as one parameter."""

import inspect
from collections.abc import Callable
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from disticl.base.errors import DisticlError
from disticl.llm.names import Order, Scoring
from disticl.model.defaults import DEFAULT_ENCODER

if TYPE_CHECKING:
    from disticl.live.http.listener import Listener
    from disticl.model.features import FeatureSpec
    from disticl.tables.columns import Dialect

TextColumns = Annotated[
    list[str] | None,
    Option("--text-column", help="The column of texts, if it is not found; repeat it for several."),
]
LabelColumn = Annotated[str | None, Option(help="The column of labels, if it is not found.")]
Encoding = Annotated[str | None, Option(help="Of text files, such as cp1251; by default guessed.")]
ClientColumn = Annotated[str | None, Option(help="In one file for all sites: the column of sites.")]
NoHeader = Annotated[bool, Option("--no-header", help="There is no header; columns count from 1.")]
HeaderRows = Annotated[
    int | None, Option(min=1, max=20, help="Rows that the header takes; by default found.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]
K = Annotated[int, Option("--k", help="Examples behind an answer.")]
Seed = Annotated[int | None, Option(help="For random draws; by default the study's, or 0.")]
SiteFile = Annotated[Path, Argument(help="The site's labelled texts.")]
InvitationFile = Annotated[Path, Argument(help="The file from `disticl invite`.")]
OwnFolder = Annotated[str | None, Option(help="This machine's path or URL for the shared folder.")]
NoWait = Annotated[bool, Option("--no-wait", help="Do the steps that are due, and stop.")]
PlainHttp = Annotated[
    bool,
    Option("--plain-http", help="Allow HTTP without TLS off loopback: tokens and texts in clear."),
]
State = Annotated[
    Path | None, Option(help="For the ledger and embeddings; by default FILE.disticl.")
]


@dataclass(frozen=True)
class Group:
    """Options that belong together, one in each field. `given` names those on the command line."""

    given: frozenset[str] = field(default=frozenset(), kw_only=True)

    @classmethod
    def options(cls) -> list[Field[Any]]:
        return [option for option in fields(cls) if option.name != "given"]

    def values(self, *names: str) -> dict[str, Any]:
        """Return the values of these options by name, or those of all if none is named."""
        wanted = names or [option.name for option in self.options()]
        return {name: getattr(self, name) for name in wanted}

    def refuse(self, reason: str, but: tuple[str, ...] = ()) -> None:
        """Raise "--flag <reason>" if any option was given, apart from those in `but`."""
        if unwanted := self.given - set(but):
            name = min(unwanted)
            if name in ("prices", "label_words", "llm_settings"):  # their flags are singular
                name = name.removesuffix("s")
            raise DisticlError(f"--{name.replace('_', '-')} {reason}")


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that typer sees each option of its groups as a parameter of its own.

    An option that two groups have appears once, and both get its value.
    """
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = {"context": inspect.Parameter("context", keyword, annotation=Context)}
    groups = {}
    single = []
    for name, parameter in inspect.signature(command).parameters.items():
        kind = parameter.annotation
        if inspect.isclass(kind) and issubclass(kind, Group):
            groups[name] = kind
            for option in kind.options():
                parameters[option.name] = inspect.Parameter(
                    option.name, keyword, default=option.default, annotation=option.type
                )
        else:
            single.append(name)
            parameters[name] = parameter.replace(kind=keyword)

    def flat(context: Any, **parsed: Any) -> None:
        arguments = {name: parsed[name] for name in single}
        for name, group in groups.items():
            values = {option.name: parsed[option.name] for option in group.options()}
            given = [key for key in values if context.get_parameter_source(key).name != "DEFAULT"]
            arguments[name] = group(**values, given=frozenset(given))
        command(**arguments)

    flat.__name__ = command.__name__
    flat.__doc__ = command.__doc__
    flat.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    flat.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    return flat


@dataclass(frozen=True)
class Columns(Group):
    text_column: TextColumns = None
    label_column: LabelColumn = None
    encoding: Encoding = None
    no_header: NoHeader = False
    header_rows: HeaderRows = None

    @property
    def dialect(self) -> "Dialect":
        from disticl.tables.columns import Dialect

        return Dialect(self.encoding, not self.no_header, self.header_rows)

    @property
    def reading(self) -> dict[str, Any]:
        """The options under the names that `Reading` and `Federation` have for them."""
        text_column: list[str] | str | None = self.text_column or None
        if self.text_column and len(self.text_column) == 1:
            text_column = self.text_column[0] or None
        return {
            "text_column": text_column,
            "label_column": self.label_column,
            "encoding": self.encoding,
            "header": not self.no_header,
            "header_rows": self.header_rows,
        }


@dataclass(frozen=True)
class Embedding(Group):
    encoder: Annotated[str, Option(help="NAME or NAME@REVISION; the same at every site.")] = (
        DEFAULT_ENCODER
    )
    normalize: Annotated[bool, Option("--normalize", help="Scale its vectors to unit length.")] = (
        False
    )
    query_prefix: Annotated[
        str, Option(help="What the encoder reads before a query; auto takes the model's own.")
    ] = ""
    passage_prefix: Annotated[str, Option(help="What it reads before a site's example.")] = ""
    feature_model: Annotated[
        str | None, Option(help="For ridge: a causal model whose states join the features.")
    ] = None

    def features(self) -> "FeatureSpec":
        from disticl.model.features import FeatureSpec

        prefixes = self.query_prefix, self.passage_prefix
        return FeatureSpec(self.encoder, self.normalize, prefixes, self.feature_model)


@dataclass(frozen=True)
class Listening(Group):
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1"
    tls_cert: Annotated[Path | None, Option(help="A PEM certificate, to serve HTTPS.")] = None
    tls_key: Annotated[Path | None, Option(help="Its key, if that is in another file.")] = None
    plain_http: PlainHttp = False
    max_request_bytes: Annotated[int, Option(min=50_000, help="Bytes per request.")] = 4_000_000
    log_requests: Annotated[
        bool, Option("--log-requests", help="Print a line for each request, on standard error.")
    ] = False

    def claim_port(self) -> "Listener":
        from disticl.live.http.listener import Listener

        return Listener(self.host, self.port, self.tls_cert, self.tls_key, self.plain_http)


@dataclass(frozen=True)
class Clients(Group):
    clients: Annotated[
        list[str] | None, Option("--client", help="A file or a site's URL; repeat for each.")
    ] = None
    timeout: Annotated[float, Option(help="Seconds to wait for a site in each round.")] = 10
    ca_file: Annotated[Path | None, Option(help="PEM certificates to trust for HTTPS sites.")] = (
        None
    )
    plain_http: PlainHttp = False
    ledger: Annotated[
        Path | None, Option("--ledger", help="By default ~/.local/state/disticl/ledger.sqlite.")
    ] = None


@dataclass(frozen=True)
class FromStudy(Group):
    study: Annotated[Path | None, Option(help="Take the settings from this study.")] = None
    dataset: Annotated[str | None, Option(help="The study's data set, if it has several.")] = None
    setting: Annotated[str | None, Option(help="The study's setting, if it has several.")] = None
    experiment: Annotated[
        str | None,
        Option(help="The study's experiment; by default its first. `invite` prefers one with ε."),
    ] = None

    @property
    def path(self) -> Path:
        """The study's file or folder. The other options are refused without it."""
        if not self.study:
            raise DisticlError(f"--{min(self.given)} needs --study")
        return self.study

    @property
    def case(self) -> dict[str, Any]:
        """The options that choose a part of the study, by name."""
        return self.values("experiment", "dataset", "setting")


@dataclass(frozen=True)
class Choices(Group):
    """The options for answering that may be given beside `--study`."""

    method: Annotated[
        str | None, Option(help="A name or a .py file; by default two_phase, or the allocator's.")
    ] = None
    llm: Annotated[str | None, Option(help="A language model; without one the examples vote.")] = (
        None
    )
    allocator: Annotated[Path | None, Option(help="A file from `disticl fit`.")] = None
    model: Annotated[
        Path | None, Option(help="A shared model or a site's own. It needs no client.")
    ] = None
    seed: Seed = None
    max_distance: Annotated[
        float | None, Option(help="Give no label if the nearest example is farther.")
    ] = None
    min_confidence: Annotated[
        float | None, Option(help="Give no label if its probability is lower.")
    ] = None


@dataclass(frozen=True)
class Answering(Group):
    """The options for answering that a study sets, and that are refused beside `--study`."""

    k: K = 8
    buffer: Annotated[int, Option(help="For learned: extra examples from each site.")] = 0
    budget: Annotated[str, Option(help="Examples to ask for in all, such as 10 or 1.25k.")] = "k"
    prices: Annotated[
        list[float] | None, Option("--price", help="Per example; repeat for each client.")
    ] = None
    spending_cap: Annotated[float | None, Option(help="The most that a text may cost.")] = None
    proxy: Annotated[
        Path | None, Option(help="For proxy_only and label_rule: the server's own examples.")
    ] = None
    endpoint: Annotated[str | None, Option(help="An OpenAI-compatible API with the LLM.")] = None
    api_key_env: Annotated[str | None, Option(help="The variable that holds its key.")] = None
    chat: Annotated[bool, Option("--chat", help="Use the LLM's chat template or API.")] = False
    llm_settings: Annotated[
        list[str] | None,
        Option(
            "--llm-setting", help="KEY=VALUE of an `llms` entry, such as alternatives=0; repeat it."
        ),
    ] = None
    mix: Annotated[float, Option(help="The vote's weight beside the LLM, from 0 to 1.")] = 0
    calibrate: Annotated[bool, Option("--calibrate", help="Contextual calibration.")] = False
    instruction: Annotated[str, Option(help="The prompt's first line.")] = ""
    template: Annotated[str, Option(help=r"One example in the prompt; \n is a line break.")] = (
        r"{text}\nLabel: {label}"
    )
    separator: Annotated[str, Option(help=r"Between examples; \n is a line break.")] = r"\n"
    label_words: Annotated[
        list[str] | None,
        Option("--label-word", help="LABEL=WORD, for the prompt; repeat for each."),
    ] = None
    order: Annotated[Order, Option(help="Of the examples in the prompt.")] = "nearest_last"
    scoring: Annotated[Scoring, Option(help="How the LLM ranks the labels.")] = "likelihood"
    vote_scale: Annotated[float, Option(help="An example weighs exp(-distance / this).")] = 1


@dataclass(frozen=True)
class Fitting(Group):
    k: K = 8
    delta: Annotated[int, Option(help="The step between budget levels.")] = 2
    quant_ratio: Annotated[float, Option(help="From where a budget is rounded up.")] = 0.5
    seed: Seed = None
