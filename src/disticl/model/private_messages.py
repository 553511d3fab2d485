"""What a site sends in each exchange of a private round, before the masks cover it.

A message is a sum over the site's rows, in units of `RESOLUTION`, with the site's noise. Adding or
removing a row moves the sum by at most 1, whatever totals the site has been shown. To that end a
row's term is the outer product of two vectors of length at most 1, and every matrix product is
taken of whole numbers. Such a product is exact, so no row's place changes another row's term.
"""

import numpy as np

from disticl.base.arrays import Doubles, Ints
from disticl.base.errors import DisticlError
from disticl.model.descent import errors, with_constant
from disticl.model.feature_kinds import Encoded
from disticl.model.fixed_point import RESOLUTION
from disticl.model.privacy import COUNT_SHARE, FEATURE_SHARE, WHOLE_BUDGET, Sampler, integer_noise
from disticl.model.private_fit import CALIBRATION_LENGTH, MOMENTS_CONSTANT, PrivateFit
from disticl.model.whitening import Whitening

_GRID = RESOLUTION**0.5  # of each of a term's two vectors
_LONGEST = 1 - 1e-5  # of such a vector, which leaves room for rounding the moments' triangle
_LARGEST_ENTRY = 64  # of a matrix or a mean, so that no product exceeds a double's 53 bits


def site_message(
    fit: PrivateFit,
    rows: Encoded,
    labels: Ints,
    sites: int,
    spent: int,
    sample: Sampler = integer_noise,
) -> Ints:
    """Return this site's answer to `fit.request`, as one of `sites` sites that each add noise.

    `spent` is the sum of the shares of all messages that the site has made in this round, those of
    failed tries included. A site without rows still sends its noise.
    """
    request = fit.request
    if request is None or not 0 < request.share <= WHOLE_BUDGET - spent:
        raise DisticlError(
            f"this round asks for more than the ε = {fit.privacy.epsilon:g} of its terms, so "
            "nothing more is sent"
        )
    deviation = fit.privacy.site_variance(request.share, sites) ** 0.5
    return exact_sum(fit, rows, labels) + sample(deviation / RESOLUTION, request.size)


def exact_sum(fit: PrivateFit, rows: Encoded, labels: Ints) -> Ints:
    """Return the sum that `fit.request` asks for, without noise."""
    assert fit.request
    kind = fit.request.kind
    if kind == "count":
        return np.array([len(rows) * round(1 / RESOLUTION)])
    size = (fit.width + 1) ** 2 if kind == "moments" else fit.request.size
    total = np.zeros(size, np.int64)
    for places, chunk in rows.chunks():
        with np.errstate(all="ignore"):  # a row that is not finite counts as zero
            features = _unit(chunk.vectors.astype(np.float64))
            total += _sum_of_terms(fit, features, labels[places]).ravel().astype(np.int64)
    if kind != "moments":
        return total
    # An entry off the diagonal stands for two, so the triangle is as long as the matrix.
    factors = np.where(np.eye(fit.width + 1, dtype=bool), 1, np.sqrt(2))
    matrix = np.rint(total.reshape(factors.shape) * factors)
    return matrix[np.triu_indices(len(matrix))].astype(np.int64)


def _sum_of_terms(fit: PrivateFit, features: Doubles, labels: Ints) -> Doubles:
    """Add up the terms of a few rows, as whole numbers in units of `RESOLUTION`."""
    assert fit.request
    if fit.request.kind == "moments":
        length = np.sqrt(1 - MOMENTS_CONSTANT**2)
        rows = _clipped(_followed_by(length * features, MOMENTS_CONSTANT))
        return rows.T @ rows
    one_hot = np.zeros((len(labels), fit.classes))
    one_hot[np.arange(len(labels)), labels] = 1 / _GRID
    if fit.request.kind == "means":
        return one_hot.T @ _clipped(_followed_by(FEATURE_SHARE * features, COUNT_SHARE))
    assert fit.whitening
    assert fit.descent
    rows = _clipped(with_constant(_whitened(fit.whitening, features)))
    if fit.request.kind == "sums":
        return one_hot.T @ rows

    def products(weights: Doubles) -> Doubles:
        return rows @ _on_grid(weights).T * RESOLUTION

    row_errors = errors(products(fit.descent.weights), labels)
    if not fit.calibrates:
        return _clipped(row_errors).T @ rows
    gradient = _clipped(row_errors, np.sqrt(1 - CALIBRATION_LENGTH**2)).T @ rows
    overconfidence = _clipped(
        fit.descent.overconfidence(products, labels)[:, None], CALIBRATION_LENGTH
    )
    return np.append(gradient, overconfidence.sum() / _GRID)


def _whitened(whitening: Whitening, features: Doubles) -> Doubles:
    """Apply the whitening of a private fit, whose spread is 1, by an exact matrix product."""
    matrix = np.eye(len(whitening.mean)) - (whitening.axes.T * whitening.cuts) @ whitening.axes
    return _unit(_on_grid(_unit(features - whitening.mean)) @ _on_grid(matrix))


def _followed_by(rows: Doubles, constant: float) -> Doubles:
    return np.pad(rows, [(0, 0), (0, 1)], constant_values=constant)


def _unit(rows: Doubles) -> Doubles:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30))


def _on_grid(table: Doubles) -> Doubles:
    """Return the table as bounded whole numbers, in units of `_GRID`."""
    return np.asarray(np.rint(table.clip(-_LARGEST_ENTRY, _LARGEST_ENTRY) / _GRID))


def _clipped(rows: Doubles, scale: float = 1) -> Doubles:
    """Cut rows to a length below 1 and `scale` them. A row that is not finite becomes zero.

    The result is in whole numbers, in units of `_GRID`.
    """
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    shortened = np.where(np.isfinite(lengths), rows * _LONGEST / np.maximum(lengths, 1), 0)
    return np.asarray(np.trunc(scale * shortened / _GRID))  # towards zero, so no row grows
