"""Fit the model to a total that was added up in fixed point, by a consortium or in a study."""

from collections.abc import Sequence
from dataclasses import replace

from disticl.models.class_means import fit_class_means
from disticl.models.feature_kinds import Kind
from disticl.models.fixed_point import RESOLUTION
from disticl.models.ridge import Ridge, fit_ridge
from disticl.models.statistics import Statistics


def fit_secure(total: Statistics, kind: Kind, blocks: Sequence[int]) -> Ridge:
    ridge = fit_class_means(total) if kind == "unit" else fit_ridge(total, blocks, RESOLUTION)
    return replace(ridge, facts=ridge.facts | {"kind": kind})
