"""Put a site's file into service, and keep its answers and its state in step with that file."""

from dataclasses import dataclass
from pathlib import Path

from fastapi import FastAPI

from disticl.cache import keep_only
from disticl.errors import DisticlError, print_warning
from disticl.live import wire
from disticl.live.app import create_app, create_statistics_app
from disticl.live.ledger import LedgerFile, Published, fingerprint
from disticl.live.publishing import standing
from disticl.live.rows import Reading, Rows
from disticl.live.site import Limits, Site
from disticl.live.statistics_site import describe, plain_sums, private_sums
from disticl.live.sums import Featuriser
from disticl.live.watching import Watcher
from disticl.retrieval.encoder import Encoder


@dataclass(frozen=True)
class Host:
    file: Path
    reading: Reading
    state: Path
    tokens: list[str]
    limits: Limits
    release_again: bool

    def examples(
        self, encoder: Encoder, share: wire.Share, quota: wire.Bill, row_quota: int | None
    ) -> tuple[FastAPI, str]:
        """The routes, and what to announce."""
        watcher, rows, ledger = self._open()
        site = Site(rows, encoder, self.state, share, self.limits)
        standing(ledger, "summaries", site.terms, rows.content, self.release_again)
        self._forget_others(rows)
        if row_quota is not None and (earlier := ledger.unattributed()):
            print_warning(
                f"--row-quota cannot count the {earlier:,} examples that left before the ledger "
                "named rows"
            )
        app = create_app(site, self.tokens, ledger, quota, row_quota)

        def replace(new: Rows) -> None:
            app.state.site = Site(new, encoder, self.state, share, self.limits)
            self._forget_others(new)
            standing(ledger, "summaries", site.terms, new.content)
            print(f"{self.file} changed: now serving {len(new.texts)} examples", flush=True)

        watcher.start(replace, encoder.check)
        return app, f"Serving {site.size} examples ({share})"

    def statistics(
        self, featuriser: Featuriser, budget: tuple[float, float] | None
    ) -> tuple[FastAPI, str]:
        """`budget` is ε and δ, for a private site."""
        watcher, rows, ledger = self._open()
        if not budget and ledger.spent():
            raise DisticlError(
                "this site has been private, and plain statistics would undo that; pass --epsilon, "
                "or another --state if you mean it"
            )
        terms = fingerprint(featuriser.recipe.model_dump_json(), str(self.limits.min_group))

        def offer(own: Rows, again: bool = False) -> tuple[wire.Info, Published]:
            if budget:
                sums = private_sums(own, featuriser, self.state, ledger, budget, again)
            elif sent := standing(ledger, "statistics", terms, own.content, again):
                sums = wire.Sums.model_validate_json(sent.message)
            else:
                sums = plain_sums(own, featuriser, self.state, self.limits.min_group)
            self._forget_others(own, featuriser)
            # Nothing here depends on the rows, except through `sums`.
            about = describe(
                own.name, featuriser.encoder, sums.labels, "statistics", wire.MOST_QUERIES
            )
            return about, Published(terms, own.content, sums.model_dump_json())

        first = offer(rows, self.release_again)
        app = create_statistics_app(first, self.tokens, ledger, self.limits.request_bytes)
        watcher.start(lambda new: setattr(app.state, "offer", offer(new)), lambda: None)
        privacy = f", ε = {spent.epsilon:g} spent in all" if (spent := ledger.spent()) else ""
        return app, f"Serving {len(rows.texts)} examples (statistics{privacy})"

    def _open(self) -> tuple[Watcher, Rows, LedgerFile]:
        watcher, rows = Watcher(self.file, self.reading), self.reading.rows(self.file)
        ledger = LedgerFile(self.state / "ledger.sqlite")
        ledger.note_reading(vars(self.reading))
        return watcher, rows, ledger

    def _forget_others(self, rows: Rows, featuriser: Featuriser | None = None) -> None:
        model = featuriser and featuriser.model
        keep_only(self.state / "vectors", rows.texts)
        keep_only(self.state / "states", model.prompts(rows.texts) if model else ())
