"""Fit `ridge` from the sites' statistics, and answer with it when no site is there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Self

from disticl.errors import DisticlError
from disticl.icl.methods.ridge import Ridge, fit_private, fit_ridge
from disticl.live.answers import Answer, by_ridge
from disticl.live.members import Member
from disticl.live.network import LiveNetwork
from disticl.live.public import Public
from disticl.live.sums import Featuriser
from disticl.retrieval.encoder import Encoder
from disticl.settings.names import MIN_GROUP


@dataclass(frozen=True)
class RidgeModel:
    ridge: Ridge
    featuriser: Featuriser

    @classmethod
    def fit(
        cls,
        network: LiveNetwork,
        members: Sequence[Member],
        labels: Sequence[str],
        featuriser: Featuriser,
    ) -> Self:
        network.require_all()
        sent = network.call(
            {own: partial(own.statistics, len(labels), featuriser) for own in members}
        )
        network.require_all()
        width = featuriser([]).shape[1]
        for member, own in sent.items():
            if own.sums.shape[1] != width:
                raise DisticlError(f"{member.name}: its statistics are malformed")
        private = [member.name for member, own in sent.items() if own.products is None]
        if 0 < len(private) < len(sent):
            raise DisticlError(
                "private and plain statistics do not add up, and only these sites have --epsilon: "
                f"{', '.join(private)}"
            )
        total = reduce(add, sent.values())
        if not private and not total.counts.any():
            raise DisticlError(f"ridge needs a site with {MIN_GROUP} different texts of one label")
        ridge = fit_private(total, featuriser.whitening) if private else fit_ridge(total)
        model, encoder = featuriser.model, featuriser.encoder
        facts = {
            "labels": list(labels),
            "encoder": pinned(encoder.name, encoder.revision),
            "normalize": encoder.normalize,
            "prefixes": [encoder.query_prefix, encoder.passage_prefix],
            "feature_model": pinned(model.name, model.revision) if model else None,
            "template": featuriser.public.template,
            "recipe": featuriser.recipe.model_dump(),
            "bytes": sum(own.bytes for own in sent.values()),
        }
        return cls(replace(ridge, facts=ridge.facts | facts), featuriser)

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise DisticlError(f"model not found: {path}")
        ridge = Ridge.load(path)
        facts = ridge.facts
        if "recipe" not in facts:
            raise DisticlError(f"{path} belongs to a study; make one with `disticl fit`")
        options = facts.get("normalize", False), facts.get("prefixes", ("", ""))
        encoder = Encoder.nearest_copy(facts["encoder"], *options)
        public = Public(template=facts["template"])
        featuriser = Featuriser(encoder, facts["feature_model"], public)
        if featuriser.recipe.model_dump() != facts["recipe"]:
            raise DisticlError(f"the encoder or feature model of {path} has changed; fit it again")
        return cls(ridge, featuriser)

    def answer(self, texts: Sequence[str], clients: Sequence[str]) -> list[Answer]:
        table, labels = self.ridge.probabilities(self.featuriser(texts)), self.ridge.facts["labels"]
        return [
            by_ridge(text, labels, odds, clients) for text, odds in zip(texts, table, strict=True)
        ]


def pinned(name: str, revision: str) -> str:
    return str(Path(name).resolve()) if Path(name).is_dir() else f"{name}@{revision}"
