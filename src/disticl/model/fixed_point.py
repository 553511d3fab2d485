"""A site's sums as whole numbers, which masks can cover and which add up exactly.

A site's "part" is one flat array of them, in units of `RESOLUTION`.
"""

from collections.abc import Sequence

import numpy as np

from disticl.base.arrays import Ints
from disticl.base.errors import DisticlError
from disticl.model.feature_kinds import Encoded, Kind
from disticl.model.statistics import Statistics, symmetric
from disticl.tables.labels import text_key

RESOLUTION = 2.0**-30
LARGEST_TOTAL = 2**63 * RESOLUTION  # so each of n sites must stay below an nth of it


def label_counts(texts: Sequence[str], labels: Ints, classes: int) -> Ints:
    """Count each label's different texts. Copies count once, since they add no anonymity."""
    distinct = set(zip(map(text_key, texts), labels.tolist(), strict=True))
    return np.bincount(np.array([label for _, label in distinct], np.int64), minlength=classes)


def plain_part(rows: Encoded, kind: Kind, labels: Ints, classes: int, sites: int) -> Ints:
    """Return a part without noise: each class's Σx and count, then the upper triangle of Σxxᵀ.

    x is a row's vector of features of the given `kind`.
    """
    width = sum(rows.blocks(kind))
    sums = np.zeros((classes, width + 1))
    products = np.zeros((width, width))
    for places, chunk in rows.chunks():
        features = chunk.features(kind).astype(np.float64)
        products += features.T @ features
        sums[:, :-1] += np.eye(classes)[labels[places]].T @ features
    sums[:, -1] = np.bincount(labels, minlength=classes)
    exact = np.concatenate([sums.ravel(), products[np.triu_indices(width)]])
    largest = abs(exact).max()
    if not largest < LARGEST_TOTAL / sites:  # NaN is refused too
        raise DisticlError(
            f"a sum of this site's features is {largest:.3g}, and with {sites} sites the limit is "
            f"{LARGEST_TOTAL / sites:.3g}; use --normalize, or a sample of the rows"
        )
    return np.rint(exact / RESOLUTION).astype(np.int64)


def part_size(classes: int, width: int) -> int:
    """Return how many numbers a site's part has."""
    return classes * (width + 1) + width * (width + 1) // 2


def statistics_from_total(total: Ints, classes: int, width: int) -> Statistics:
    """Turn the sum of all sites' parts into statistics."""
    values = total.astype(np.float64) * RESOLUTION
    table = values[: classes * (width + 1)].reshape(classes, width + 1)
    counts, sums = table[:, -1], table[:, :-1]
    return Statistics(counts, sums, symmetric(values[table.size :], width))
