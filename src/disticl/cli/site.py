"""The command that a site runs."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from disticl.cli.files import Encoding, LabelColumn, NoHeader, TextColumn
from disticl.settings.names import DEFAULT_ENCODER, MIN_GROUP

_MOST = 2**62
EncoderName = Annotated[str, Option(help="NAME or NAME@REVISION; the same at every site.")]


def serve(
    file: Annotated[Path, Argument(help="The site's labelled texts.")],
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    share: Annotated[
        Literal["text", "paraphrases", "labels"],
        Option(help="What an example holds besides its label and distance."),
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
) -> None:
    """Run one site. It needs no LLM, and takes its token from DISTICL_TOKEN."""
    from disticl.data.columns import Dialect
    from disticl.errors import DisticlError
    from disticl.live.app import create_app
    from disticl.live.ledger import LedgerFile
    from disticl.live.serving import Listener
    from disticl.live.site import Limits, Site
    from disticl.live.tokens import site_tokens
    from disticl.live.wire import Bill
    from disticl.retrieval.encoder import Encoder

    tokens = site_tokens()
    if not file.is_file():
        raise DisticlError(f"file not found: {file}")
    listener = Listener(host, port, tls_cert, tls_key)
    folder = state or file.with_name(f"{file.name}.disticl")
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
