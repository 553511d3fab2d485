"""The lasting record of what crossed, request by request. Sites and the server each keep one.

It holds counts, hashes and what the site has published, and never a token, a query or a text.
"""

import hashlib
import json
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from disticl.errors import DisticlError
from disticl.files import FORMATS
from disticl.live.wire import Bill, Publication, Spent

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS requests (
    party TEXT, id TEXT, digest TEXT, examples INTEGER, distances INTEGER,
    at TEXT DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (party, id));
CREATE TABLE IF NOT EXISTS totals (party TEXT PRIMARY KEY, examples INTEGER, distances INTEGER);
CREATE TABLE IF NOT EXISTS releases (
    terms TEXT, content TEXT, epsilon REAL, delta REAL, message TEXT,
    at TEXT DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE IF NOT EXISTS disclosed (
    party TEXT, row TEXT, shared TEXT, times INTEGER, first TEXT, last TEXT,
    PRIMARY KEY (party, row, shared)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS rows_seen (party TEXT PRIMARY KEY, rows INTEGER);
CREATE TABLE IF NOT EXISTS publications (
    kind TEXT PRIMARY KEY, terms TEXT, content TEXT, message TEXT);
CREATE TABLE IF NOT EXISTS deliveries (
    party TEXT, kind TEXT, digest TEXT, at TEXT DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE IF NOT EXISTS reading (options TEXT);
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


class Published(NamedTuple):
    """A summary or plain statistics as they are sent, with the same two hashes."""

    terms: str
    content: str
    message: str


class Leaving(NamedTuple):
    """The rows in one reply, by their keys and with repeats."""

    rows: Sequence[str] = ()
    shared: str = ""  # what of them: text, paraphrases or labels
    quota: int | None = None  # of distinct rows


class Disclosure(NamedTuple):
    party: str
    row: str
    shared: str
    times: int
    first: str  # UTC
    last: str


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
        self,
        party: str,
        request_id: str,
        bill: Bill,
        digest: str = "",
        quota: Bill | None = None,
        leaving: Leaving | None = None,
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
            if leaving and leaving.rows:
                self._disclose(party, leaving)
            db.execute(
                "REPLACE INTO requests (party, id, digest, examples, distances) "
                "VALUES (?, ?, ?, ?, ?)",
                (party, request_id, digest, bill.examples, bill.distances),
            )
            db.execute(
                "REPLACE INTO totals VALUES (?, ?, ?)",
                (party, after["examples"], after["distances"]),
            )

    def _disclose(self, party: str, leaving: Leaving) -> None:
        times, db = Counter(leaving.rows), self._db
        known = "SELECT 1 FROM disclosed WHERE party = ? AND row = ?"
        if new := sum(not db.execute(known, (party, row)).fetchone() for row in times):
            before = db.execute("SELECT total(rows) FROM rows_seen WHERE party = ?", (party,))
            seen = int(before.fetchone()[0]) + new
            if leaving.quota is not None and seen > leaving.quota:
                raise QuotaError("the request exceeds this token's quota of distinct rows")
            db.execute("REPLACE INTO rows_seen VALUES (?, ?)", (party, seen))
        db.executemany(
            "INSERT INTO disclosed VALUES (?, ?, ?, ?, CURRENT_TIMESTAMP, CURRENT_TIMESTAMP) "
            "ON CONFLICT DO UPDATE SET times = times + excluded.times, last = excluded.last",
            [(party, row, leaving.shared, count) for row, count in times.items()],
        )

    def disclosures(self) -> list[Disclosure]:
        with self._transaction() as db:
            return [*map(Disclosure._make, db.execute("SELECT * FROM disclosed ORDER BY first"))]

    def unattributed(self) -> int:
        """The examples that were sent while the ledger was of version 1, which named no rows."""
        query = "SELECT (SELECT total(examples) FROM totals) - (SELECT total(times) FROM disclosed)"
        with self._transaction() as db:
            return int(db.execute(query).fetchone()[0])

    def published(self, kind: Publication) -> Published | None:
        query = "SELECT terms, content, message FROM publications WHERE kind = ?"
        with self._transaction() as db:
            row = db.execute(query, (kind,)).fetchone()
        return Published(*row) if row else None

    def publish(self, kind: Publication, first: Published) -> Published:
        """Returns the one that stands, which is another if that came earlier."""
        with self._transaction() as db:
            db.execute("INSERT OR IGNORE INTO publications VALUES (?, ?, ?, ?)", (kind, *first))
        return self.published(kind) or first

    def withdraw(self, kind: Publication) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM publications WHERE kind = ?", (kind,))

    def deliver(self, party: str, kind: Publication, message: bytes) -> None:
        digest = hashlib.sha256(message).hexdigest()[:32]
        with self._transaction() as db:
            db.execute(
                "INSERT INTO deliveries (party, kind, digest) VALUES (?, ?, ?)",
                (party, kind, digest),
            )

    def deliveries(self, party: str | None = None) -> dict[str, int]:
        """How often summaries and statistics went to this party, or to any."""
        query = (
            "SELECT kind, count(*) FROM deliveries WHERE party = coalesce(?, party) GROUP BY kind"
        )
        with self._transaction() as db:
            return dict(db.execute(query, (party,)).fetchall())

    def reading(self) -> dict[str, Any]:
        """The columns and dialect with which the site last read its file."""
        with self._transaction() as db:
            row = db.execute("SELECT options FROM reading").fetchone()
        return dict(json.loads(row[0])) if row else {}

    def note_reading(self, options: Mapping[str, Any]) -> None:
        with self._transaction() as db:
            db.execute(
                "REPLACE INTO reading (rowid, options) VALUES (1, ?)", (json.dumps(options),)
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
