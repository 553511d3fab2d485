"""A federation's sites, and what the server remembers of them from one call to the next."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from os import PathLike
from pathlib import Path

from disticl.clients.local import LocalClient
from disticl.clients.summary import Summary
from disticl.clients.tariff import Tariff
from disticl.errors import DisticlError
from disticl.files import home
from disticl.live.ledger import LedgerFile
from disticl.live.members import Classes, Member
from disticl.live.network import LiveNetwork, NoSiteError
from disticl.live.remote import RemoteSite, SiteError
from disticl.live.rows import Rows
from disticl.live.site import Limits, Site
from disticl.live.tokens import checked, server_token
from disticl.live.wire import Account, Bill
from disticl.retrieval.encoder import Encoder
from disticl.settings.names import MIN_GROUP

File = str | PathLike[str]

_HEALTH_TIMEOUT = 2.0  # seconds
_PROBE_EVERY = 0.5


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


@dataclass(frozen=True)
class Lines:
    """How sites are reached."""

    tokens: Mapping[str, str] | None = field(repr=False)
    timeout: float
    ca_file: File | None
    ledger: File | None

    def open(self, names: Sequence[str]) -> tuple[dict[str, RemoteSite], LedgerFile | None]:
        """The URLs among them. It checks the others too, before any model is loaded."""
        if not 0 < self.timeout < 1e6:
            raise DisticlError("the timeout must be a positive number of seconds")
        if len({name.rstrip("/") for name in names}) < len(names):
            raise DisticlError("give a list of clients, each of them once")
        for name in names:
            if not is_url(name) and not Path(name).is_file():
                raise DisticlError(f"client {name} is neither a file nor an http(s):// URL")
        if not any(map(is_url, names)):
            return {}, None
        ledger = LedgerFile(
            Path(self.ledger or home("XDG_STATE_HOME", ".local/state") / "ledger.sqlite")
        )
        remote, authority = {}, Path(self.ca_file) if self.ca_file else None
        for url in filter(is_url, names):
            token = (self.tokens or {}).get(url) or server_token(names.index(url) + 1, url)
            remote[url] = RemoteSite(url, checked(token, url), ledger, self.timeout, authority)
        return remote, ledger


class Roster:
    """A service sets `lasting`: then no site can hold up or end the answers of the others."""

    def __init__(
        self,
        sites: Mapping[str, RemoteSite | Rows],
        encoder: Encoder,
        timeout: float,
        ledger: LedgerFile | None,
        proxy: Rows | None = None,
        classes: Classes | None = None,
        min_group: int = MIN_GROUP,
    ) -> None:
        self.encoder = encoder
        self.classes, self.proxy, self.lasting = classes or Classes(), proxy, False
        self._timeout, self._ledger, self._cache = timeout, ledger, home("XDG_CACHE_HOME", ".cache")
        self._resting: dict[str, str] = {}  # why each is left out
        self._closed, self._warned = threading.Event(), set[str]()
        self.held: LocalClient | None = None  # the proxy set, once a network has been connected
        limits = Limits(min_group=min_group)
        self.members = [
            Member(
                name,
                position,
                Site(own, self.encoder, self._cache, limits=limits)
                if isinstance(own, Rows)
                else own,
            )
            for position, (name, own) in enumerate(sites.items())
        ]
        self.names = list(sites)
        self.remote = {m: m.site for m in self.members if isinstance(m.site, RemoteSite)}

    def network(self, tariff: Tariff | None = None) -> LiveNetwork:
        if not self.members:
            raise DisticlError("this needs clients; a saved model alone answers only by ridge")
        network = LiveNetwork(self.members, self._timeout, tariff)
        network.failures |= self._resting.copy()
        return network

    def connect(self, network: LiveNetwork | None = None) -> LiveNetwork:
        network = self.network() if network is None else network
        network.connect(self.encoder, self.classes, strict=not self.lasting)
        if self.proxy and self.held is None:
            site = Site(self.proxy, self.encoder, self._cache, passages=False)
            self.held = site.as_client(self.classes.announce("proxy", site.info.labels))
        if not self.classes.names:
            raise DisticlError("no site that answered has any examples to share")
        return network

    def summaries(self, network: LiveNetwork) -> list[Summary]:
        return network.published(self._width)

    @cached_property
    def _width(self) -> int:
        return int(self.encoder.embed(["a"]).shape[1])

    def warned(self) -> set[str]:
        """The warnings not to repeat: those of one call, or in a service those of one outage."""
        return self._warned if self.lasting else set()

    def note_failures(self, network: LiveNetwork) -> None:
        """Every batch would wait for a slow site again, so it is left out until it answers."""
        if not network.failures:
            self._warned -= {note for note in self._warned if note.startswith(tuple(self.names))}
        for member in network.slow if self.lasting else ():
            if member.name not in self._resting:
                self._resting[member.name] = network.failures[member.name]
                threading.Thread(target=self._probe, args=[member], daemon=True).start()

    def _probe(self, member: Member) -> None:
        while not self._closed.wait(_PROBE_EVERY):
            with suppress(TimeoutError):
                with suppress(SiteError, DisticlError):  # to fail at once costs a batch nothing
                    member.greet()
                del self._resting[member.name]
                return

    def health(self) -> dict[str, str | None]:
        """For each site, why it cannot answer, or None if it can."""

        def check(member: Member) -> None:
            try:
                member.check(member.greet(), self.encoder)
            except DisticlError as error:
                raise SiteError(str(error)) from None

        network = LiveNetwork(self.members, min(self._timeout, _HEALTH_TIMEOUT))
        with suppress(NoSiteError):
            network.call({member: partial(check, member) for member in self.remote})
        return {name: network.failures.get(name) for name in self.names}

    def audit(self) -> dict[Member, tuple[Bill, Bill]]:
        """Our totals and the site's, for those that answer."""
        network = LiveNetwork(self.members, self._timeout)
        return network.call({member: site.audit for member, site in self.remote.items()})

    def accounts(self) -> dict[str, Account]:
        """What each site that answers has on record for our token."""
        sites = {member.name: self.remote[member] for member in self.audit()}
        return {name: site.account for name, site in sites.items() if site.account}

    def close(self) -> None:
        self._closed.set()
        for site in self.remote.values():
            site.close()
        if self._ledger:
            self._ledger.close()
