"""A site's steps. Everything that leaves it for a consortium passes `_send`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from disticl.arrays import Ints
from disticl.cache import keep_only
from disticl.consortium import guards
from disticl.consortium.consent import disclosure
from disticl.consortium.exchange import Exchange, SiteKeys, Step
from disticl.consortium.masks import masked
from disticl.consortium.named_models import open_featuriser
from disticl.consortium.scores import Scores
from disticl.consortium.sealing import Message
from disticl.consortium.site_rows import SiteRows
from disticl.consortium.site_state import SiteState, Taken
from disticl.consortium.terms import sha256
from disticl.consortium.totals import Total, open_counts
from disticl.errors import DisticlError, print_warning
from disticl.models.feature_kinds import Encoded
from disticl.models.features import Featuriser
from disticl.models.fixed_point import label_counts, plain_part, private_part

Draft = tuple[Message, list[Taken]]  # with the rows that it is made from


@dataclass(frozen=True)
class Choices:
    """The operator's."""

    ask: Callable[[list[str], str], None]  # shows these lines and the fingerprint, and may raise
    file: str  # for the site's own record
    fingerprint: str | None = None
    release_again: bool = False
    scores: bool = True
    min_group: int = 1
    encoder: str | None = None
    feature_model: str | None = None


class Member:
    """Each step is done once. Any of them raises `NotYetError` while it needs another's file."""

    def __init__(
        self, exchange: Exchange, state: SiteState, name: str, rows: SiteRows, choices: Choices
    ) -> None:
        self._exchange, self._state, self._name = exchange, state, name
        self.rows, self._choices, self._terms = rows, choices, exchange.terms
        self._uploaded: set[Step] = set()

    def contribute(self) -> Total:
        exchange, terms = self._exchange, self._terms
        with self._state.locked():
            self._begin()
            self._send("keys", self._keys)
            self._agree()
            if not terms.epsilon:
                self._send("counts", self._counts)
            self._send("sums", self._sums)
            if exchange.size("total") is None:
                exchange.require_open()
            total = Total.read(exchange)
            self._state.drop_sums(terms.round)
        return total

    def send_scores(self, scores: Scores | None) -> None:
        """Without ε the coordinator waits for them, so a site that keeps them says so."""
        if self._choices.scores or not self._terms.epsilon:
            header = scores.model_dump() if scores and self._choices.scores else {}
            with self._state.locked():
                self._send("scores", lambda: (Message(header), []))

    @cached_property
    def featuriser(self) -> Featuriser:
        terms, choices = self._terms, self._choices
        return open_featuriser(terms.features, terms.recipe, choices.encoder, choices.feature_model)

    @cached_property
    def encoded(self) -> Encoded:
        rows = self.rows.rows
        cache, model = self._state.folder / self._terms.consortium, self.featuriser.model
        encoded = self.featuriser.encode(rows.texts, cache, rows.place, tokens=True)
        keep_only(cache / "vectors", rows.texts)  # a deleted row leaves no embedding behind
        keep_only(cache / "states", model.prompts(rows.texts) if model else ())
        return encoded

    def entered(self) -> Ints:
        """For each row the label under which it is in the total, or -1."""
        rounds = (*self._terms.earlier, self._terms.round)
        return self.rows.matching(entry for one in rounds for entry in self._state.taken(one))

    def _begin(self) -> None:
        exchange, state, terms = self._exchange, self._state, self._terms
        if known := state.rounds().get(terms.round):
            if known.terms_hash != exchange.invitation.terms:
                raise DisticlError("this site has joined that round under other terms")
            return
        exchange.require_open()
        if exchange.size("keys", self._name) is not None:
            raise self._not_ours("keys")
        if not self._choices.release_again:
            guards.require_memory(state, terms, self._name)
        self._offered()  # whatever forbids the rows is said before anything leaves
        state.begin(
            self._name,
            terms,
            exchange.invitation.terms,
            exchange.folder.address,
            self._choices.file,
        )

    def _agree(self) -> None:
        exchange, state, terms, choices = self._exchange, self._state, self._terms, self._choices
        if choices.fingerprint:
            guards.require_fingerprint(exchange, choices.fingerprint)
        seen = " ".join(exchange.seen)
        if agreed := state.rounds()[terms.round].agreed:
            for site, then, now in zip(terms.sites, agreed.split(), exchange.seen, strict=True):
                if then != now:
                    raise exchange.altered("keys", site)
            return
        exchange.require_open()
        if not choices.fingerprint:
            guards.require_known_keys(state, exchange)
        rows, folder = len(self._offered()), exchange.folder.address
        choices.ask(
            disclosure(terms, self._name, rows, choices.scores, folder), exchange.fingerprint
        )
        state.agree(terms, seen, {site: keys.identity for site, keys in exchange.keys.items()})

    def _send(self, step: Step, compose: Callable[[], Draft]) -> None:
        """A message is stored before it is uploaded, and after a crash the same bytes go again."""
        if step in self._uploaded:
            return
        exchange, state, round_id = self._exchange, self._state, self._terms.round
        name, size = exchange.name(step, self._name), exchange.size(step, self._name)
        if not (sent := state.sent(round_id, step)):
            if size is not None:
                raise self._not_ours(step)
            exchange.require_open()
            (message, rows), identity = compose(), state.identity
            assert identity
            signed = message.signed(identity, exchange.context(step, self._name))
            state.store(round_id, step, exchange.sealed(step, signed, self._name), rows)
            sent = state.sent(round_id, step)
            assert sent
        if sent.content is not None:
            if size is None or not exchange.has(step, self._name):
                exchange.require_open()
                exchange.folder.write(name, sent.content)
            elif sha256(exchange.folder.read(name, size)) != sent.digest:
                raise self._not_ours(step)
        self._uploaded.add(step)

    def _not_ours(self, step: Step) -> DisticlError:
        return DisticlError(
            f"{self._exchange.name(step, self._name)} was not sent from this state: someone else "
            f"has joined as {self._name}, or this site has lost its state. If nobody else should "
            "have, ask the coordinator to start again with `disticl invite --after`"
        )

    def _offered(self) -> Ints:
        """The rows that are new, and whose label is in the terms and not withheld."""
        rows, terms = self.rows, self._terms
        old = rows.matching(entry for one in terms.earlier for entry in self._state.taken(one))
        places = np.flatnonzero((rows.numbers >= 0) & (old < 0))
        if self._choices.min_group > 1:
            places = places[
                self._label_counts(places)[rows.numbers[places]] >= self._choices.min_group
            ]
        if not self._choices.release_again:
            guards.require_unreleased(self._state, self._exchange, rows, places)
        return places

    def _label_counts(self, places: Ints) -> Ints:
        hashes = [self.rows.hashes[row] for row in places]
        return label_counts(hashes, self.rows.numbers[places], len(self._terms.labels))

    def _keys(self) -> Draft:
        identity, key = self._state.identity, self._state.round_key(self._terms.round)
        assert identity
        public = (own.public_key().public_bytes_raw().hex() for own in (identity, key))
        return Message(SiteKeys(identity=next(public), exchange=next(public)).model_dump()), []

    def _counts(self) -> Draft:
        places = self._offered()
        part = np.append(self._label_counts(places), len(places) > 0)
        return self._masked("counts", part, {}), self.rows.entries(places)

    def _sums(self) -> Draft:
        terms, labels, kind = self._terms, self.rows.numbers, self._terms.features.kind
        if terms.noise:
            places, header = self._offered(), {}
            part = private_part(
                self.encoded.take(places), labels[places], len(terms.labels), terms.noise
            )
        else:
            counts, places = open_counts(self._exchange), self._offered()
            kept = counts >= terms.min_group
            self._require_still_hidden(counts, places)
            places, header = places[kept[labels[places]]], {"kept": kept.tolist()}
            width, rows = sum(self.encoded.blocks(kind)), int(counts[kept].sum())
            if rows < width:
                print_warning(
                    f"the total has fewer rows ({rows:,}) than features ({width:,}), so a member "
                    "can test with certainty whether a guessed text is among them"
                )
            part = plain_part(
                self.encoded.take(places), kind, labels[places], len(kept), len(terms.sites)
            )
        blocks = {"blocks": self.encoded.blocks(kind)}
        return self._masked("sums", part, header | blocks), self.rows.entries(places)

    def _require_still_hidden(self, counts: Ints, places: Ints) -> None:
        """The others send their sums on the strength of this site's counts."""
        terms = self._terms
        before = Counter(label for _, label in {*self._state.taken(terms.round, "counts")})
        now = self._label_counts(places)
        for label, total, rows in zip(terms.labels, counts, now, strict=True):
            emptied = bool(before) and not now.any()
            if emptied or total - before[label] + rows < terms.min_group <= total:
                raise DisticlError(
                    "rows that this site counted are gone from its file, and the total would no "
                    "longer hide the others'; join with the earlier file and options"
                )

    def _masked(self, step: Step, part: Ints, header: dict[str, object]) -> Message:
        exchange, key = self._exchange, self._state.round_key(self._terms.round)
        public_keys = [bytes.fromhex(keys.exchange) for keys in exchange.keys.values()]
        context = " ".join([exchange.invitation.terms, *exchange.seen, step]).encode()
        try:
            body = masked(part, self._terms.sites.index(self._name), key, public_keys, context)
        except ValueError:
            raise DisticlError("a member's key is one that would make its masks known") from None
        return Message(header | {"seen": exchange.seen}, body)
