"""What stops a site from sending, until its operator has decided."""

import numpy as np

from disticl.arrays import Ints
from disticl.consortium.exchange import Exchange
from disticl.consortium.site_rows import SiteRows
from disticl.consortium.site_state import Round, SiteState
from disticl.consortium.terms import Terms
from disticl.data.files import count
from disticl.errors import DisticlError


def require_memory(state: SiteState, terms: Terms, name: str) -> None:
    """A site that an earlier round names must still know what it sent."""
    remembers = any(past.terms.consortium == terms.consortium for past in state.rounds().values())
    if name in terms.members and not remembers:
        raise DisticlError(
            f"{name} took part in an earlier round, and {state.folder} has no record of it, so "
            "rows could leave twice. Restore that folder, or give only new rows and pass "
            "--release-again"
        )


def require_fingerprint(exchange: Exchange, given: str) -> None:
    if "".join(filter(str.isalnum, given)).lower() != exchange.fingerprint.replace("-", ""):
        raise DisticlError(
            f"the members' fingerprint is {exchange.fingerprint}, not the one given; the terms or "
            "a site's keys are not those that you compared"
        )


def require_known_keys(state: SiteState, exchange: Exchange) -> None:
    known = dict(exchange.terms.members)
    for past in state.rounds().values():
        if _related(past, exchange):
            known |= state.members(past.terms.consortium)
    for site, keys in exchange.keys.items():
        if known.get(site, keys.identity) != keys.identity:
            raise DisticlError(
                f"{site} has another key than in earlier rounds, so someone may be posing as it. "
                f"Ask {site} by another way for its fingerprint, and pass that with --fingerprint"
            )


def require_unreleased(state: SiteState, exchange: Exchange, rows: SiteRows, places: Ints) -> None:
    """Two totals that differ by one site, or by a few rows, give those away."""
    terms = exchange.terms
    for past, again in _overlaps(state, exchange, rows, places):
        if _related(past, exchange):
            differing = ", ".join(sorted({*past.terms.sites} ^ {*terms.sites}))
            at_risk = f"the sums of {differing}" if differing else "the rows that have changed"
            spent = f", and spend ε = {terms.epsilon:g} on them again" if terms.epsilon else ""
            raise DisticlError(
                f"{count(again, 'row')} went into the round {past.terms.round} already. If both "
                f"totals are opened, their difference can give away {at_risk}. Pass "
                f"--release-again to accept that{spent}"
            )


def released_elsewhere(state: SiteState, exchange: Exchange, rows: SiteRows) -> list[str]:
    """Notes on the rows that another consortium has had."""
    return [
        f"{count(again, 'row')} also went to the consortium of {', '.join(past.terms.sites)}; "
        "whoever belongs to both can compare the totals"
        + ", and their ε add up"
        * bool(past.terms.epsilon and exchange.terms.epsilon)
        for past, again in _overlaps(state, exchange, rows, np.arange(len(rows.numbers)))
        if not _related(past, exchange)
    ]


def _overlaps(
    state: SiteState, exchange: Exchange, rows: SiteRows, places: Ints
) -> list[tuple[Round, int]]:
    """The rounds outside this one's total that took some of these rows, and how many."""
    terms, found = exchange.terms, []
    for round_id, past in state.rounds().items():
        if round_id not in (*terms.earlier, terms.round):
            taken = {text for text, _ in state.taken(round_id)}
            if again := sum(rows.hashes[row] in taken for row in places):
                found.append((past, again))
    return found


def _related(past: Round, exchange: Exchange) -> bool:
    """A fresh invitation to the same folder is a way to start the same consortium again."""
    same_folder = past.folder == exchange.folder.address
    return same_folder or past.terms.consortium == exchange.terms.consortium
