"""The shared model: add up several sites' rows as a consortium does, and fit it to the total.

Studies and `disticl fit` do both in one process. They leave out the masks, which change no total.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from disticl.base.arrays import Ints
from disticl.model.class_means import fit_class_means
from disticl.model.defaults import MIN_GROUP
from disticl.model.familiarity import Familiarity
from disticl.model.feature_kinds import Encoded, Kind
from disticl.model.fixed_point import (
    RESOLUTION,
    label_counts,
    part_size,
    plain_part,
    statistics_from_total,
)
from disticl.model.linear_model import LinearModel
from disticl.model.privacy import Sampler, integer_noise
from disticl.model.private_fit import PrivateFit
from disticl.model.private_messages import site_message
from disticl.model.ridge import fit_ridge
from disticl.model.statistics import Statistics


@dataclass(frozen=True)
class SiteRows:
    """One site's examples: each one's text, its encoding, and the number of its label."""

    texts: Sequence[str]
    encoded: Encoded
    labels: Ints


@dataclass(frozen=True)
class Pooled:
    """The unprotected shared model, and what went into it."""

    model: LinearModel
    total: Statistics
    entered: list[Ints]  # for each site, the places of its rows that are in the total
    bytes_sent: int  # by all sites together


def fit_pooled(
    sites: Sequence[SiteRows], classes: int, kind: Kind, min_group: int = MIN_GROUP
) -> Pooled:
    """Add up the rows of one or more sites without noise, and fit ridge regression to the total.

    A label is left out if all sites together have fewer than `min_group` different texts of it.
    """
    blocks = sites[0].encoded.blocks(kind)
    counts = np.sum([label_counts(site.texts, site.labels, classes) for site in sites], axis=0)
    entered = [np.flatnonzero(counts[site.labels] >= min_group) for site in sites]
    summed = np.zeros(part_size(classes, sum(blocks)), np.int64)
    for site, places in zip(sites, entered, strict=True):
        rows, labels = site.encoded.take(places), site.labels[places]
        summed += plain_part(rows, kind, labels, classes, len(sites))
    total = statistics_from_total(summed, classes, sum(blocks))
    bytes_sent = len(sites) * (counts.nbytes + summed.nbytes)
    return Pooled(fit_secure(total, kind, blocks), total, entered, bytes_sent)


def fit_private(
    sites: Sequence[SiteRows], start: PrivateFit, sample: Sampler = integer_noise
) -> tuple[PrivateFit, int]:
    """Take a private round's exchanges from `start`. Also return the bytes that all sites sent.

    Each site draws its noise from `sample`, which is OpenDP's sampler unless another is given.
    """
    fit, spent, bytes_sent = start, 0, 0
    while request := fit.request:
        total = np.zeros(request.size, np.int64)
        for site in sites:
            total += site_message(fit, site.encoded, site.labels, len(sites), spent, sample)
        fit = fit.after(total, len(sites))
        spent += request.share
        bytes_sent += len(sites) * total.nbytes
    return fit, bytes_sent


def fit_secure(total: Statistics, kind: Kind, blocks: Sequence[int]) -> LinearModel:
    """Fit class means to a private total, whose `kind` is "unit", and ridge to any other.

    `blocks` are the widths of the features' parts.
    """
    if kind == "unit":
        model = fit_class_means(total)
    else:
        familiarity = Familiarity.of_exact_total(total, kind, blocks)
        model = replace(fit_ridge(total, blocks, RESOLUTION), familiarity=familiarity)
    return replace(model, facts=model.facts | {"kind": kind})


def seeded_sampler(rng: np.random.Generator) -> Sampler:
    """Return a sampler of noise for studies, which must repeat. It protects no real data."""

    def sample(deviation: float, count: int) -> Ints:
        return np.rint(rng.normal(0, deviation, count)).astype(np.int64)

    return sample
