"""A site that offers summed statistics and nothing else, with or without differential privacy."""

from pathlib import Path

import numpy as np

from disticl.clients.privacy import Privacy, private_statistics
from disticl.clients.statistics import plain_statistics
from disticl.data.labels import label_key
from disticl.errors import DisticlError, print_warning
from disticl.live import wire
from disticl.live.ledger import LedgerFile, Release, fingerprint
from disticl.live.rows import Rows
from disticl.live.sums import Featuriser, pack
from disticl.retrieval.encoder import Encoder


def plain_sums(rows: Rows, featuriser: Featuriser, cache_dir: Path, min_group: int) -> wire.Sums:
    names, labels = np.unique(np.array(rows.labels, object), return_inverse=True)
    own = plain_statistics(featuriser(rows.texts, cache_dir), labels, len(names), min_group)
    if withheld := len(labels) - int(own.counts.sum()):
        print_warning(
            f"the statistics leave out {withheld:,} of {len(labels):,} rows, whose label has fewer "
            f"than {min_group} different texts"
        )
    return pack(own, names.tolist(), featuriser)


def private_sums(
    rows: Rows,
    featuriser: Featuriser,
    cache_dir: Path,
    ledger: LedgerFile,
    budget: tuple[float, float],
    again: bool,
) -> wire.Sums:
    """The stored release. New noise is drawn only the first time, or with the operator's word."""
    public = featuriser.public
    terms = fingerprint(featuriser.recipe.model_dump_json(), public.digest, repr(budget))
    content, last = rows.content, ledger.last_release()
    if last and last.terms == terms and (last.content == content or not again):
        if last.content != content:
            print_warning(
                "the file has changed, and the earlier release is still served; --release-again "
                "makes a new one, which adds to the privacy spent"
            )
        return wire.Sums.model_validate_json(last.message)
    if last and not again:
        raise DisticlError(
            "this site has made a release with another ε, δ, model or public file. Go back to "
            "those, or pass --release-again, which adds to the privacy spent"
        )
    numbers = {label_key(label): n for n, label in enumerate(public.labels)}
    labels = np.array([numbers.get(label_key(label), -1) for label in rows.labels], np.int64)
    if strangers := int((labels < 0).sum()):
        example = rows.labels[int(labels.argmin())]
        if strangers == len(labels):  # before any of the budget is spent on noise alone
            raise DisticlError(f"no row has a label of the public file; one has {example!r}")
        print_warning(f"{strangers:,} rows are left out, with labels such as {example!r}")
    features = featuriser(rows.texts, cache_dir)[labels >= 0]
    privacy = Privacy(*budget, featuriser.whitening)
    own = private_statistics(features, labels[labels >= 0], len(public.labels), privacy)
    sums = pack(own, public.labels, featuriser)
    ledger.add_release(Release(terms, content, *budget, sums.model_dump_json()), after=last)
    return sums


def describe(
    name: str, encoder: Encoder, labels: list[str], share: wire.Share, most_queries: int
) -> wire.Info:
    return wire.Info(
        protocol=wire.PROTOCOL,
        name=name,
        encoder=Path(encoder.name).name,
        revision=encoder.signature,
        normalize=encoder.normalize,
        query_prefix=encoder.query_prefix,
        passage_prefix=encoder.passage_prefix,
        labels=labels,
        share=share,
        most_queries=most_queries,
    )
