"""The lasting record of what crossed, request by request. Sites and the server each keep one.

It holds counts, hashes and private releases, and never a token, a query or a text.
"""

import hashlib
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from disticl.errors import DisticlError
from disticl.files import FORMATS
from disticl.live.wire import Bill, Spent

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS requests (
    party TEXT, id TEXT, digest TEXT, examples INTEGER, distances INTEGER,
    at TEXT DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (party, id));
CREATE TABLE IF NOT EXISTS totals (party TEXT PRIMARY KEY, examples INTEGER, distances INTEGER);
CREATE TABLE IF NOT EXISTS releases (
    terms TEXT, content TEXT, epsilon REAL, delta REAL, message TEXT,
    at TEXT DEFAULT CURRENT_TIMESTAMP);
PRAGMA user_version = {FORMATS["ledger"]};
"""
_RELEASE = "terms, content, epsilon, delta, message"


class QuotaError(Exception):
    """The request would take a party beyond its quota."""


class ReusedIdError(Exception):
    """The id was billed for another request."""


class Release(NamedTuple):
    """Private statistics as they are sent, with hashes of their settings and of the rows."""

    terms: str
    content: str
    epsilon: float
    delta: float
    message: str


def fingerprint(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:32]


class LedgerFile:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        with self._errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, 30, isolation_level=None, check_same_thread=False)
            if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMATS["ledger"]:
                raise DisticlError(f"{path} was written by a newer disticl; upgrade to read it")
            self._db.executescript(_SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def expect(self, party: str, request_id: str) -> None:
        """Note a request before it is sent, so that a lost reply can be settled later."""
        with self._transaction() as db:
            db.execute("INSERT INTO requests (party, id) VALUES (?, ?)", (party, request_id))

    def charge(
        self, party: str, request_id: str, bill: Bill, digest: str = "", quota: Bill | None = None
    ) -> None:
        """Bill a request once, however often it comes. The check and the entry are one step."""
        with self._transaction() as db:
            known = db.execute(
                "SELECT digest FROM requests WHERE party = ? AND id = ? AND examples IS NOT NULL",
                (party, request_id),
            ).fetchone()
            if known:
                if known[0] != digest:
                    raise ReusedIdError
                return
            total = self._total(party)
            after = {kind: getattr(total, kind) + amount for kind, amount in bill}
            for kind, amount in bill:
                if quota and amount and after[kind] > getattr(quota, kind):
                    raise QuotaError(f"the request exceeds this token's quota of {kind}")
            db.execute(
                "REPLACE INTO requests (party, id, digest, examples, distances) "
                "VALUES (?, ?, ?, ?, ?)",
                (party, request_id, digest, bill.examples, bill.distances),
            )
            db.execute(
                "REPLACE INTO totals VALUES (?, ?, ?)",
                (party, after["examples"], after["distances"]),
            )

    def total(self, party: str) -> Bill:
        with self._transaction():
            return self._total(party)

    def bills(self, party: str, request_ids: list[str]) -> dict[str, Bill]:
        query = "SELECT id, examples, distances FROM requests WHERE party = ? AND id = ?"
        with self._transaction() as db:
            rows = [row for one in request_ids for row in db.execute(query, (party, one))]
        return {one: Bill(examples=a, distances=b) for one, a, b in rows}

    def unsettled(self, party: str) -> list[str]:
        with self._transaction() as db:
            query = "SELECT id FROM requests WHERE party = ? AND examples IS NULL"
            return [row[0] for row in db.execute(query, (party,))]

    def last_release(self) -> Release | None:
        with self._transaction():
            return self._last_release()

    def add_release(self, release: Release, after: Release | None) -> None:
        """It is on the disk before it is served, so no crash can lead to a second draw."""
        with self._errors():
            self._db.execute("PRAGMA synchronous = FULL")
        with self._transaction() as db:
            if self._last_release() != after:
                raise DisticlError("another process has just made a release; start this one again")
            db.execute(f"INSERT INTO releases ({_RELEASE}) VALUES (?, ?, ?, ?, ?)", release)

    def spent(self) -> Spent | None:
        query = "SELECT count(*), total(epsilon), total(delta) FROM releases"
        with self._transaction() as db:
            releases, epsilon, delta = db.execute(query).fetchone()
        return Spent(releases=releases, epsilon=epsilon, delta=delta) if releases else None

    def _last_release(self) -> Release | None:
        row = self._db.execute(f"SELECT {_RELEASE} FROM releases ORDER BY rowid DESC").fetchone()
        return Release(*row) if row else None

    def _total(self, party: str) -> Bill:
        query = "SELECT examples, distances FROM totals WHERE party = ?"
        examples, distances = self._db.execute(query, (party,)).fetchone() or (0, 0)
        return Bill(examples=examples, distances=distances)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")  # also excludes other processes
            yield self._db

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise DisticlError(f"cannot use the ledger {self._path}: {error}") from None
