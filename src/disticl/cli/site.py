"""The command that a site runs."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from disticl.cli.files import Encoding, LabelColumn, NoHeader, TextColumn, warn
from disticl.settings.names import DEFAULT_ENCODER, MIN_GROUP, PRIVACY_DELTA

_MOST = 2**62
EncoderName = Annotated[str, Option(help="NAME or NAME@REVISION; the same at every site.")]
FeatureModelName = Annotated[
    str | None, Option(help="For ridge: a causal model, the same at every site and the server.")
]
PublicFile = Annotated[Path | None, Option(help="For ridge: the file from `disticl publish`.")]


def serve(
    file: Annotated[Path, Argument(help="The site's labelled texts.")],
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    share: Annotated[
        Literal["text", "paraphrases", "labels", "statistics"],
        Option(help="What an example holds besides its label and distance; or no example at all."),
    ] = "text",
    max_examples: Annotated[int, Option(min=0, help="Examples per query.")] = 32,
    max_distances: Annotated[int, Option(min=0, help="Distances per query.")] = 128,
    max_request_bytes: Annotated[int, Option(min=50_000, help="Bytes per request.")] = 4_000_000,
    min_group: Annotated[
        int, Option(min=MIN_GROUP, help="The summary describes no group with fewer examples.")
    ] = MIN_GROUP,
    example_quota: Annotated[
        int | None, Option(min=0, max=_MOST, help="Examples per token in all.")
    ] = None,
    distance_quota: Annotated[
        int | None, Option(min=0, max=_MOST, help="Distances per token in all.")
    ] = None,
    tls_cert: Annotated[Path | None, Option(help="A PEM certificate, to serve HTTPS.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its key, if that is in another file.")] = None,
    state: Annotated[
        Path | None, Option(help="For the ledger and embeddings; by default FILE.disticl.")
    ] = None,
    encoder: EncoderName = DEFAULT_ENCODER,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    no_header: NoHeader = False,
    feature_model: FeatureModelName = None,
    public: PublicFile = None,
    epsilon: Annotated[
        float | None, Option(help="Make the statistics differentially private for each row.")
    ] = None,
    privacy_delta: Annotated[float, Option(help="The δ that goes with it.")] = PRIVACY_DELTA,
    release_again: Annotated[
        bool,
        Option("--release-again", help="Spend ε again, if the file or the settings have changed."),
    ] = False,
) -> None:
    """Run one site. It needs no LLM, and takes its token from DISTICL_TOKEN."""
    from disticl.data.columns import Dialect
    from disticl.data.files import read_examples
    from disticl.errors import DisticlError
    from disticl.icl.settings.tasks import Task
    from disticl.live.app import create_app, create_statistics_app
    from disticl.live.ledger import LedgerFile
    from disticl.live.public import Public
    from disticl.live.serving import Listener
    from disticl.live.site import Limits, Site
    from disticl.live.statistics_site import Rows, describe, plain_sums, private_sums
    from disticl.live.sums import Featuriser
    from disticl.live.tokens import site_tokens
    from disticl.live.wire import Bill
    from disticl.retrieval.encoder import Encoder
    from disticl.settings.validation import validate

    tokens = site_tokens()
    if not file.is_file():
        raise DisticlError(f"file not found: {file}")
    if share != "statistics" and (feature_model or public or epsilon is not None):
        raise DisticlError("--feature-model, --public and --epsilon need --share statistics")
    if epsilon is None and (release_again or privacy_delta != PRIVACY_DELTA):
        raise DisticlError("--release-again and --privacy-delta need --epsilon")
    validate(Task, {"epsilon": epsilon, "privacy_delta": privacy_delta})
    published = Public.load(public)
    if epsilon and not (published.labels and published.texts):
        raise DisticlError("--epsilon needs --public, the file that `disticl publish` writes")
    listener = Listener(host, port, tls_cert, tls_key)
    folder = state or file.with_name(f"{file.name}.disticl")
    if share == "statistics":
        read = read_examples(
            file, text_column, label_column, dialect=Dialect(encoding, not no_header)
        )
        for note in read.notes:
            warn(note)
        featuriser = Featuriser(Encoder.nearest_copy(encoder), feature_model, published)
        rows, ledger = Rows(read.texts, read.labels), LedgerFile(folder / "ledger.sqlite")
        if epsilon:
            budget = epsilon, privacy_delta
            sums = private_sums(rows, featuriser, folder, ledger, budget, release_again)
        elif ledger.spent():
            raise DisticlError(
                "this site has been private, and plain statistics would undo that; pass --epsilon, "
                "or another --state if you mean it"
            )
        else:
            sums = plain_sums(rows, featuriser, folder, min_group)
        about, spent = describe(file.stem, featuriser, sums), ledger.spent()
        privacy = f", ε = {spent.epsilon:g} spent in all" if spent else ""
        app = create_statistics_app(about, sums, tokens, ledger, max_request_bytes)
        listener.serve(app, f"Serving {len(read.texts)} examples (statistics{privacy})")
        return
    per_query = min(max_examples, _MOST), min(max_distances, _MOST)
    limits = Limits(*per_query, max_request_bytes, min(min_group, _MOST))
    site = Site(
        file,
        Encoder.nearest_copy(encoder),
        folder,
        share,
        limits,
        text_column,
        label_column,
        Dialect(encoding, not no_header),
    )
    quota = Bill(
        examples=_MOST if example_quota is None else example_quota,
        distances=_MOST if distance_quota is None else distance_quota,
    )
    app = create_app(site, tokens, LedgerFile(folder / "ledger.sqlite"), quota)
    listener.serve(app, f"Serving {site.size} examples ({share})")
