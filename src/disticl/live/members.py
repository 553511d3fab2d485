"""Make a site, whether a file or a URL, into a client of the methods."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from disticl.arrays import Floats, Ints
from disticl.clients.base import Examples
from disticl.clients.statistics import Statistics
from disticl.clients.summary import Group, Summary
from disticl.data.labels import label_key
from disticl.errors import DisticlError
from disticl.live.remote import RemoteSite, SiteError
from disticl.live.site import Site
from disticl.live.sums import Featuriser, unpack
from disticl.live.wire import Cluster, Info, Kind, decode_vectors
from disticl.retrieval.encoder import Encoder

IDS_PER_MEMBER = 1 << 32
_GREET_AGAIN = 3.0  # seconds
_RECIPE_FLAGS = {"encoder": "--encoder", "feature_model": "--feature-model", "template": "--public"}


class Classes:
    """Numbers the labels of all sites alike, whatever their spelling. A late site may add some."""

    def __init__(self, names: Sequence[str] = (), aliases: Mapping[str, int] | None = None) -> None:
        """A study's classes are always offered. `aliases` number the `label_key`s for them."""
        self.names, self._numbers = list(names), dict(aliases or {})
        self._held: dict[object, set[int]] = {None: set(range(len(names)))}
        self._lock = threading.Lock()

    def announce(self, site: object, labels: Sequence[str]) -> dict[str, int]:
        with self._lock:
            for label in labels:
                if self._numbers.setdefault(label_key(label), len(self.names)) == len(self.names):
                    self.names.append(label)
            numbers = {label: self._numbers[label_key(label)] for label in labels}
            self._held[site] = set(numbers.values())
            return numbers

    @property
    def current(self) -> set[int]:
        """Without those that no site has any more."""
        with self._lock:
            return set().union(*self._held.values())


class Member:
    """Sites send no ids. An example's id here is its site and its rank there, which breaks ties
    just as the rows of the sites' files, laid end to end, would."""

    def __init__(self, name: str, position: int, site: Site | RemoteSite) -> None:
        self.name, self.site = name, site
        self.info: Info | None = None
        self._greeted = 0.0
        self._first_id = position * IDS_PER_MEMBER
        self._numbers: dict[str, int] = {}
        self._summary: Summary | None = None
        self._admit_again: Callable[[Info], None] | None = None

    @property
    def due(self) -> bool:
        """Whether to greet it, since it is new, has failed, or may have other labels by now."""
        return not self.info or time.monotonic() - self._greeted > _GREET_AGAIN

    def greet(self) -> Info:
        return self.site.info if isinstance(self.site, Site) else self.site.greet()

    def check(self, info: Info, encoder: Encoder) -> None:
        if info.revision != encoder.signature:
            raise DisticlError(_mismatch(self.name, info, encoder))

    def admit(self, info: Info, encoder: Encoder, classes: Classes) -> None:
        self._greeted = time.monotonic()
        if info == self.info:
            return
        self.info = None
        self.check(info, encoder)
        self._numbers = classes.announce(self, info.labels)
        self._admit_again = partial(self.admit, encoder=encoder, classes=classes)
        self.info, self._summary = info, None

    def examples(self, queries: Floats, budgets: Ints) -> Examples:
        return self._search("examples", queries, budgets)

    def distances(self, queries: Floats, budgets: Ints) -> Examples:
        return self._search("distances", queries, budgets)

    def summary(self) -> Summary:
        """Fetched once, and again when the site returns from a failure."""
        if self._summary is None:
            sent = self.site.published
            counts = {self._number(label): count for label, count in sent.label_counts.items()}
            described = sum(c.count for c in sent.clusters), sum(sent.label_counts.values())
            if max(described) > sent.size:
                raise SiteError("its summary is malformed")
            self._summary = Summary(sent.size, [*map(_group, sent.clusters)], counts)
        return self._summary

    def statistics(self, classes: int, ours: Featuriser | None = None) -> Statistics:
        """`ours` says how the features must have been made."""
        assert ours is not None
        site = self.site
        sent = site.sums(ours) if isinstance(site, Site) else site.sums()
        for key, flag in _RECIPE_FLAGS.items():
            if getattr(sent.recipe, key) != getattr(ours.recipe, key):
                raise SiteError(
                    f"its features differ from this server's; give both the same {flag}"
                )
        if sent.public not in (None, ours.public.digest):
            raise SiteError("it is private; give this server the same --public file as that site")
        try:
            return unpack(sent, [*map(self._number, sent.labels)], classes)
        except (ValueError, IndexError):
            raise SiteError("its statistics are malformed") from None

    def _number(self, label: str) -> int:
        if label not in self._numbers and self._admit_again and isinstance(self.site, RemoteSite):
            try:
                self._admit_again(self.site.greet())  # its file may have changed
            except DisticlError as error:
                raise SiteError(str(error)) from None
        if label not in self._numbers:
            raise SiteError("it sent a label that it had not announced")
        return self._numbers[label]

    def _search(self, kind: Kind, queries: Floats, budgets: Ints) -> Examples:
        asked = np.flatnonzero(budgets)  # a site never sees a query for which it is not asked
        found = self.site.search(kind, queries[asked], budgets[asked])
        result = Examples.blank(len(queries), max(map(len, found.distances)))
        for n, (row, distances) in enumerate(zip(asked, found.distances, strict=True)):
            place = row, slice(len(distances))
            result.ids[place] = self._first_id + np.arange(len(distances))
            result.distances[place] = distances
            if found.texts:
                result.texts[place] = found.texts[n]
            if found.labels:
                result.labels[place] = [self._number(label) for label in found.labels[n]]
        return result


def _mismatch(name: str, info: Info, encoder: Encoder) -> str:
    if info.revision.partition("+")[0] == encoder.revision:
        for key in ("query_prefix", "passage_prefix", "normalize"):
            if (theirs := getattr(info, key)) != (ours := getattr(encoder, key)):
                return (
                    f"{name} has the {key} {str(theirs)[:80]!r} and this server has {str(ours)!r}; "
                    f"distances compare only when all use the same --{key.replace('_', '-')}"
                )
    return (
        f"{name} uses the encoder {info.encoder!r} at {info.revision[:12]!r} and this server uses "
        f"{encoder.name!r} at {encoder.revision[:12]!r}; distances compare only when all use the "
        "same `--encoder`"
    )


def _group(cluster: Cluster) -> Group:
    try:
        axes = decode_vectors(cluster.axes, cluster.rows)
    except ValueError:
        raise SiteError("its summary is malformed") from None
    if not (abs(axes) < 1e6).all():
        raise SiteError("its summary is malformed")
    return Group(axes=axes, **cluster.model_dump(exclude={"axes", "rows"}))
