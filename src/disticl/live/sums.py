"""Make features as every site and the server must, and put their sums on the wire."""

import base64
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from disticl.arrays import Doubles, Floats
from disticl.clients.privacy import Whitening
from disticl.clients.statistics import Statistics
from disticl.errors import DisticlError
from disticl.live import wire
from disticl.live.ledger import fingerprint
from disticl.live.public import Public
from disticl.llm.features import FeatureModel, joined
from disticl.llm.prompts import in_every_column
from disticl.retrieval.encoder import Encoder
from disticl.settings.names import Precision


class Featuriser:
    """`feature_model` is NAME or NAME@REVISION. A copy on this machine is used first."""

    def __init__(
        self,
        encoder: Encoder,
        feature_model: str | None,
        public: Public,
        precision: Precision = "fp32",
    ) -> None:
        self.encoder, self.public, self.model = encoder, public, None
        if feature_model:
            local = Path(feature_model).is_dir()
            name, _, revision = (feature_model, "", "") if local else feature_model.partition("@")
            try:
                self.model = FeatureModel(name, public.template, revision or None, precision, True)
            except DisticlError:
                self.model = FeatureModel(name, public.template, revision or None, precision)
        self.recipe = wire.Recipe(
            encoder=encoder.signature,
            feature_model=self.model.revision if self.model else None,
            template=fingerprint(public.template) if self.model else None,
        )

    def __call__(self, texts: Sequence[str], cache_dir: Path | None = None) -> Floats:
        some = texts or [in_every_column(self.public.template, "one text, to learn the width")]
        states = self.model.states(some, cache_dir) if self.model else None
        return joined(self.encoder.embed(some, cache_dir), states)[: len(texts)]

    @cached_property
    def whitening(self) -> Whitening:
        return Whitening(self(self.public.texts))


def pack(own: Statistics, labels: Sequence[str], featuriser: Featuriser) -> wire.Sums:
    """Plain statistics do not name a class that they left out."""
    products, width = own.products, own.sums.shape[1]
    kept = np.arange(len(labels)) if products is None else np.flatnonzero(own.counts)
    return wire.Sums(
        recipe=featuriser.recipe,
        labels=[labels[n] for n in kept.tolist()],
        counts=own.counts[kept].tolist(),
        width=width,
        sums=_encode(own.sums[kept]),
        products=None if products is None else _encode(products[np.triu_indices(width)]),
        noise=own.noise,
        public=featuriser.public.digest if products is None else None,
    )


def unpack(sent: wire.Sums, numbers: Sequence[int], classes: int) -> Statistics:
    """`numbers` are the server's for the labels. Raises ValueError unless the message is sound."""
    counts, sums = np.zeros(classes), np.zeros((classes, sent.width))
    np.add.at(counts, list(numbers), np.reshape(sent.counts, len(numbers)))
    np.add.at(sums, list(numbers), _decode(sent.sums).reshape(len(numbers), sent.width))
    if (sent.products is None) == (sent.public is None):
        raise ValueError
    if sent.products is None:
        return Statistics(counts, sums, None, sent.noise)
    products, upper = np.zeros((sent.width,) * 2), np.triu_indices(sent.width)
    products[upper] = products.T[upper] = _decode(sent.products).reshape(len(upper[0]))
    if (counts < 0).any():
        raise ValueError
    return Statistics(counts, sums, products)


def _encode(values: Doubles) -> str:
    return base64.b64encode(values.astype("<f8").tobytes()).decode()


def _decode(text: str) -> Doubles:
    values = np.frombuffer(base64.b64decode(text, validate=True), "<f8")
    if not (abs(values) < 1e18).all():
        raise ValueError
    return values
