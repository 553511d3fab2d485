"""A shared model comes from another organisation, so nothing in it is taken on trust."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from disticl.consortium.terms import Labels
from disticl.errors import DisticlError
from disticl.llm.prompts import Prompt
from disticl.models.feature_kinds import Encoded
from disticl.models.features import FeatureSpec
from disticl.models.model_file import TextModel
from disticl.models.ridge import Ridge

_FAULTS = (LookupError, ValueError, TypeError, AttributeError, RecursionError)


def load_shared(path: Path) -> TextModel:
    try:
        model = TextModel.load(path).shared
        TypeAdapter(FeatureSpec).validate_python(asdict(model.features))
        TypeAdapter(Labels).validate_python(model.labels)
        Prompt(template=model.features.template)
        named = model.recipe.keys() >= {"encoder", "feature_model"}
        if not (named and len(model.labels) == len(model.ridge.bias)):
            raise ValueError
    except _FAULTS:
        raise DisticlError(f"{path} is not a whole shared model; ask for it again") from None
    return model


def require_fit(ridge: Ridge, rows: Encoded) -> None:
    """It must make probabilities of this site's features."""
    try:
        with np.errstate(all="ignore"):
            table = ridge.classify(rows.take(np.arange(1)))
        if table.shape != (1, len(ridge.bias)) or not np.isfinite(table).all():
            raise ValueError
    except _FAULTS:
        raise DisticlError(
            "the shared model does not fit the features that it names; ask the coordinator to "
            "make it again"
        ) from None
