"""Turn texts into the features that every site and the server must agree on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from disticl.arrays import Floats
from disticl.data.rows import Rows
from disticl.errors import DisticlError
from disticl.files import fingerprint
from disticl.llm.features import FeatureModel
from disticl.llm.prompts import Prompt, in_every_column
from disticl.retrieval.encoder import Encoder
from disticl.retrieval.folding import fold
from disticl.settings.names import DEFAULT_ENCODER, Precision

_MOST_VECTOR = 1024  # so a client's statistics have at most 2,560² / 2 numbers: about 26 MB


@dataclass(frozen=True)
class FeatureSpec:
    """A model is a folder, NAME or NAME@REVISION. A copy on this machine is used first."""

    encoder: str = DEFAULT_ENCODER
    normalize: bool = False
    prefixes: tuple[str, str] = ("", "")
    feature_model: str | None = None
    template: str = Prompt().template  # which the feature model reads, up to the label
    precision: Precision = "fp32"

    def open_encoder(self) -> Encoder:
        return Encoder.nearest_copy(self.encoder, self.normalize, self.prefixes)


class Featuriser:
    def __init__(self, spec: FeatureSpec, encoder: Encoder | None = None) -> None:
        """`encoder` is the spec's, if that is open already."""
        self._spec, self.encoder, self.model = spec, encoder or spec.open_encoder(), None
        if name := spec.feature_model:
            name, _, revision = (name, "", "") if Path(name).is_dir() else name.partition("@")
            options = name, spec.template, revision or None, spec.precision
            try:
                self.model = FeatureModel(*options, offline=True)
            except DisticlError:
                self.model = FeatureModel(*options)

    @property
    def recipe(self) -> dict[str, str | None]:
        """Equal for featurisers whose sums add up."""
        return {
            "encoder": self.encoder.signature,
            "feature_model": self.model.revision if self.model else None,
            "template": fingerprint(self._spec.template) if self.model else None,
        }

    @property
    def pinned(self) -> FeatureSpec:
        """Its spec, such that it finds the same models from any folder and at any later time."""
        encoder, model = self.encoder, self.model
        return FeatureSpec(
            pin(encoder.name, encoder.revision),
            encoder.normalize,
            (encoder.query_prefix, encoder.passage_prefix),
            pin(model.name, model.revision) if model else None,
            self._spec.template,
            self._spec.precision,
        )

    @cached_property
    def width(self) -> int:
        return int(self([]).shape[1])

    def __call__(self, texts: Sequence[str], cache_dir: Path | None = None) -> Floats:
        some = texts or [in_every_column(self._spec.template, "one text, to learn the width")]
        states = self.model.states(some, cache_dir) if self.model else None
        return joined(self.encoder.embed(some, cache_dir), states)[: len(texts)]


def embed_rows(rows: Rows, encoder: Encoder, cache_dir: Path, passages: bool = True) -> Floats:
    """The proxy set has no `passages`: it is embedded like the queries that it stands for."""
    texts = rows.texts or ["one text, to learn the width"]
    return encoder.embed(texts, cache_dir, rows.place, passages)[: len(rows.texts)]


def joined(vectors: Floats, states: Floats | None) -> Floats:
    narrow = fold(vectors, _MOST_VECTOR)
    return narrow if states is None else np.hstack([states, narrow])


def pin(name: str, revision: str) -> str:
    return str(Path(name).resolve()) if Path(name).is_dir() else f"{name}@{revision}"
