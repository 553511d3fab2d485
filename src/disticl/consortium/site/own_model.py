"""Make a site's own model from a shared one, for a member or for a site that took no part."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from disticl.base.arrays import Doubles, Ints
from disticl.base.errors import DisticlError, print_warning
from disticl.base.storage import read_arrays, write_arrays
from disticl.consortium.protocol.exchange import Exchange
from disticl.consortium.protocol.scores import Scores
from disticl.consortium.protocol.terms import Labels, Terms
from disticl.consortium.protocol.totals import Total
from disticl.consortium.site.rows import LocalFiles, SiteRows
from disticl.consortium.site.state import SiteState, state_folders
from disticl.model.copies import Copies
from disticl.model.feature_kinds import Encoded
from disticl.model.left_out import left_out as left_out_probabilities
from disticl.model.left_out import own_scores, without_own_scores
from disticl.model.linear_model import LinearModel
from disticl.model.model_file import TextModel
from disticl.model.private_fit import PrivateFit
from disticl.model.template import check_template
from disticl.tables.labels import row_label_key
from disticl.tables.sheets import write_grid

_REVIEW_HEADER = ["place", "text", "label", "probability", "suggested", "suggested_probability"]
# What a false model can raise. It comes from another organisation, and is not taken on trust.
_FAULTS = (LookupError, ValueError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class Saved:
    """What a site learns when its model is saved."""

    scores: Scores | None  # None for a site without rows, which gets the shared model
    doubted: int = 0  # rows in the review file


def personalise(model: Path, files: LocalFiles) -> tuple[Saved, int]:
    """Save a site's own model, made from the shared `model` and the site's rows.

    Also return how many of the rows `join`, on this machine, had put into that model's total.
    """
    shared = _load_shared(model)
    site = SiteRows(files.read(), shared.labels)
    if not site.rows.texts:
        raise DisticlError(f"{files.rows}: no rows")
    note = site.unknown_labels_note("that the shared model lacks, which only your own will know")
    if note:
        print_warning(note)
    featuriser = shared.open_featuriser(files.encoder, files.feature_model)
    shared = replace(shared, features=featuriser.pinned)
    encoded = featuriser.encode(site.rows.texts, None, site.rows.place, tokens=True)
    _require_fit(shared.ridge, encoded)

    probabilities = shared.ridge.classify(encoded)
    stored = _left_out_by_join(shared)
    entered = [row for row, text_hash in enumerate(site.hashes) if text_hash in stored]
    for row in entered:
        probabilities[row] = stored[site.hashes[row]]
    copies = Copies.of(site.rows.texts, encoded)
    return save(shared, site, encoded, copies, probabilities, files), len(entered)


def save(
    shared: TextModel,
    site: SiteRows,
    encoded: Encoded,
    copies: Copies,
    left_out: Doubles,
    files: LocalFiles,
) -> Saved:
    """Fit and save the site's own model, and write the review file if one is wanted.

    `left_out` has the shared model's probabilities for each row, had it not learnt from that row.
    """
    from disticl.model import personalisation  # slow to import, and only the last step needs it

    labels = list(site.labels)
    numbers = site.numbers.copy()
    extra_labels: dict[str, int] = {}  # those that only this site has
    for row in np.flatnonzero(numbers < 0).tolist():
        key = row_label_key(site.rows.labels[row])
        if key not in extra_labels:
            extra_labels[key] = len(labels)
            labels.append(site.rows.labels[row])
        numbers[row] = extra_labels[key]
    answered = np.pad(np.isfinite(shared.ridge.discriminant.offsets), (0, len(extra_labels)))
    fitted = personalisation.personalise(encoded, numbers, left_out, answered, copies)
    replace(shared, labels=labels, own=fitted.own).save(files.out)
    doubted = []
    if files.review:
        doubted = _doubted_rows(shared, site, left_out)
        write_grid(files.review, [_REVIEW_HEADER, *doubted])
    return Saved(Scores.of(len(numbers), fitted.right), len(doubted))


def _doubted_rows(shared: TextModel, site: SiteRows, left_out: Doubles) -> list[list[object]]:
    """List the rows that the shared model would label otherwise, from the most doubted on."""
    numbers, rows = site.numbers, site.rows
    answered = (numbers >= 0) & np.isfinite(shared.ridge.discriminant.offsets)[numbers]
    suggested = left_out.argmax(axis=1)
    given = left_out[np.arange(len(numbers)), numbers].tolist()
    best = left_out.max(axis=1).tolist()
    doubted = np.flatnonzero(answered & (suggested != numbers)).tolist()
    lines: list[list[object]] = []
    for row in sorted(doubted, key=lambda row: given[row] - best[row]):
        as_labelled = [rows.place(row), rows.texts[row], rows.labels[row], round(given[row], 4)]
        lines.append([*as_labelled, site.labels[suggested[row]], round(best[row], 4)])
    return lines


def leave_out(
    exchange: Exchange,
    state: SiteState,
    total: Total,
    site: SiteRows,
    encoded: Encoded,
    copies: Copies,
) -> Doubles:
    """Return the shared model's probabilities for each row, had it been left out of the total.

    They are also stored for `personalise`, since a model file cannot leave a row out.
    """
    terms = exchange.terms
    entered = _entered_labels(terms, state, site)
    _require_fit(total.ridge, encoded)
    try:
        probabilities = left_out_probabilities(
            total.ridge, total.statistics, encoded, entered, copies
        )
    except ValueError:  # no rows have such sums
        raise exchange.altered_error("total") from None

    _store(
        state.folder / f"{terms.round}.safetensors", "probabilities", site, entered, probabilities
    )
    return probabilities


def leave_out_private(
    fit: PrivateFit,
    terms: Terms,
    state: SiteState,
    site: SiteRows,
    encoded: Encoded,
    copies: Copies,
) -> Doubles:
    """Do as `leave_out`, for a private round that has ended with a model."""
    model = fit.model()
    assert model
    _require_fit(model, encoded)
    entered = _entered_labels(terms, state, site)
    if fit.means:
        own = own_scores(fit, encoded, entered, copies)
    else:
        # A round's steps are known only in that round, so the site keeps each row's part in them.
        is_new = site.labels_when_taken(state.taken_in(terms.earlier)) < 0
        entered_now = np.where(is_new, entered, -1)
        own = own_scores(fit, encoded, entered_now, copies)
        _store(state.folder / f"{terms.round}.own.safetensors", "scores", site, entered_now, own)
        for round_id in terms.earlier:
            earlier = _read(state.folder / f"{round_id}.own.safetensors", "scores")
            for row in np.flatnonzero(~is_new):
                scores = earlier.get(site.hashes[row], np.zeros(0))
                own[row, : len(scores)] += scores
    probabilities = without_own_scores(model, encoded, own)
    _store(
        state.folder / f"{terms.round}.safetensors", "probabilities", site, entered, probabilities
    )
    return probabilities


def _entered_labels(terms: Terms, state: SiteState, site: SiteRows) -> Ints:
    """Return the label under which each row is in this round's total, or -1 if it is not."""
    entered = site.labels_when_taken(state.taken_in([*terms.earlier, terms.round]))
    entered[entered >= len(site.labels)] = -1  # under a label that these terms lack
    return entered


def _store(path: Path, name: str, site: SiteRows, entered: Ints, table: Doubles) -> None:
    """Add to the file's array `name` the table's line for each row that has `entered` a total."""
    stored = _read(path, name)
    for row in np.flatnonzero(entered >= 0):
        stored[site.hashes[row]] = table[row]
    if stored:
        arrays: dict[str, Any] = {
            "hashes": np.stack([np.frombuffer(bytes.fromhex(key), np.uint8) for key in stored]),
            name: np.array(list(stored.values()), np.float32),
        }
        write_arrays(path, "left_out", arrays)


def _read(path: Path, name: str) -> dict[str, Doubles]:
    """Return the lines that `_store` put into the file, by the hash of each text."""
    if not path.is_file():
        return {}
    arrays, _ = read_arrays(path, "left_out")
    hashes = [key.tobytes().hex() for key in arrays["hashes"]]
    return dict(zip(hashes, arrays[name], strict=True))


def _left_out_by_join(shared: TextModel) -> dict[str, Doubles]:
    """Return what `leave_out` stored for this model's round, under any of this user's names."""
    made_by = shared.ridge.facts.get("consortium")
    round_id = str(made_by.get("round")) if isinstance(made_by, dict) else ""
    stored: dict[str, Doubles] = {}
    if re.fullmatch("[0-9a-f]{16}", round_id):  # it becomes part of a path
        for folder in state_folders():
            stored.update(_read(folder / f"{round_id}.safetensors", "probabilities"))
    return {key: row for key, row in stored.items() if row.shape == (len(shared.labels),)}


def _load_shared(path: Path) -> TextModel:
    """Load the shared part of a model file, and check its labels and its template."""
    model = TextModel.load(path).shared
    try:
        TypeAdapter(Labels).validate_python(model.labels)
        check_template(model.features.template)
    except _FAULTS:
        raise DisticlError(f"{path} is not a whole shared model; ask for it again") from None
    return model


def _require_fit(ridge: LinearModel, rows: Encoded) -> None:
    """Refuse a model that gives no finite probabilities for this site's first row."""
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
