"""The server of a live federation: the library's public face."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from disticl.clients.tariff import Tariff
from disticl.data.columns import Dialect
from disticl.data.labels import label_key
from disticl.errors import DisticlError, unknown
from disticl.files import home
from disticl.icl.methods.base import Context
from disticl.icl.methods.ridge import Ridge
from disticl.icl.predictor import Predictor
from disticl.icl.settings.names import METHODS
from disticl.icl.settings.tasks import Task
from disticl.live.asking import Answer, Asking
from disticl.live.fitting import check_allocator, check_target, fit_allocator, open_allocator
from disticl.live.ledger import LedgerFile
from disticl.live.members import Classes, Member
from disticl.live.network import LiveNetwork
from disticl.live.public import Public
from disticl.live.remote import RemoteSite
from disticl.live.ridge_model import RidgeModel
from disticl.live.site import Site
from disticl.live.sums import Featuriser
from disticl.live.tokens import checked, server_token
from disticl.llm.base import LanguageModel, open_llm
from disticl.llm.prompts import Prompt
from disticl.progress import batches
from disticl.retrieval.encoder import Encoder
from disticl.settings.llms import LLM
from disticl.settings.names import DEFAULT_ENCODER, NO_LLM, Order, Scoring
from disticl.settings.study import Options
from disticl.settings.validation import validate

File = str | PathLike[str]


class Federation:
    """Answers texts from the examples of `clients`, each a file or the URL of `disticl serve`.

    Without `llm` the examples vote. Threads may share one federation. docs/sites.md has the rest.
    """

    def __init__(
        self,
        clients: Sequence[File],
        *,
        llm: str | Mapping[str, Any] | None = None,
        mix: float = 0.0,
        calibrate: bool = False,
        encoder: str = DEFAULT_ENCODER,
        instruction: str = "",
        template: str = Prompt().template,
        proxy: File | None = None,
        tokens: Mapping[str, str] | None = None,
        timeout: float = 10.0,
        ca_file: File | None = None,
        ledger: File | None = None,
        order: Order = "nearest_last",
        scoring: Scoring = "likelihood",
        text_column: str | None = None,
        label_column: str | None = None,
        encoding: str | None = None,
        header: bool = True,
        separator: str = "\n",
        label_words: Mapping[str, str] | None = None,
        vote_scale: float = 1.0,
        feature_model: str | None = None,
        public: File | None = None,
        model: File | None = None,
    ) -> None:
        names = [] if isinstance(clients, str) else [os.fspath(client) for client in clients]
        if (
            not (names or model)
            or isinstance(clients, str)
            or len({name.rstrip("/") for name in names}) < len(names)
        ):
            raise DisticlError("give a list of clients, each of them once")
        if not 0 < timeout < 1e6:
            raise DisticlError("the timeout must be a positive number of seconds")
        if isinstance(mix, bool) or not 0 <= mix <= 1:
            raise DisticlError("mix is the vote's weight, from 0 to 1; a study can choose it")
        if (mix or calibrate) and llm in (None, NO_LLM):
            raise DisticlError("mixing and calibration need an LLM")
        wording = {"instruction": instruction, "template": template, "separator": separator}
        prompt, words = validate(Prompt, wording), dict(label_words or {})
        if not all(word.strip() for word in words.values()):
            raise DisticlError("a label's word may not be empty")
        self._words = {label_key(label): word for label, word in words.items()}
        validate(Options, {"order": order, "scoring": scoring, "vote_scale": vote_scale})
        if isinstance(vote_scale, str):
            raise DisticlError("vote_scale is a number; a study can choose it")
        if model and (feature_model or public):
            raise DisticlError("a saved model names its own feature model and cue")
        self._saved = RidgeModel.load(Path(model)) if model else None
        self._fitted: RidgeModel | None = None
        urls = [name for name in names if name.lower().startswith(("http://", "https://"))]
        for name in names:
            if name not in urls and not Path(name).is_file():
                raise DisticlError(f"client {name} is neither a file nor an http(s):// URL")
        self._timeout, self._classes, self._ledger = timeout, Classes(), None
        remote = {}
        if urls:
            default = home("XDG_STATE_HOME", ".local/state") / "ledger.sqlite"
            self._ledger = LedgerFile(Path(ledger or default))
            for url in urls:
                token = (tokens or {}).get(url) or server_token(names.index(url) + 1, url)
                authority = Path(ca_file) if ca_file else None
                remote[url] = RemoteSite(url, checked(token, url), self._ledger, timeout, authority)
        self._columns, self._dialect = (text_column, label_column), Dialect(encoding, header)
        alone = None if names else self._saved
        self._encoder = alone.featuriser.encoder if alone else Encoder.nearest_copy(encoder)
        published = Public.load(Path(public) if public else None)
        self._featuriser = Featuriser(self._encoder, feature_model, published)
        self._members = [
            Member(name, position, remote.get(name) or self._open(name), self._featuriser)
            for position, name in enumerate(names)
        ]
        self._proxy = Member("proxy", 0, self._open(proxy), self._featuriser) if proxy else None
        self._predictor = Predictor(
            _load_llm(llm),
            prompt,
            order,
            scoring,
            calibrate,
            mix,
            vote_if_unmatched=True,
            vote_scale=vote_scale,
        )

    def ask(self, text: str, **options: Any) -> Answer:
        """Answer one text. The options are those of `ask_many`."""
        (answer,) = self.ask_many([text], **options)
        return answer

    def ask_many(
        self,
        texts: Sequence[str],
        *,
        k: int = 8,
        method: str | None = None,
        allocator: File | None = None,
        buffer: int = 0,
        budget: int | str = "k",
        prices: Sequence[float] = (),
        spending_cap: float | None = None,
        seed: int = 0,
    ) -> Iterator[Answer]:
        """Yield the texts' answers, batch by batch, so a late failure loses none that was paid for.

        The method is by default the allocator's, `ridge` with a saved model, or else `two_phase`.
        A site that fails is named in the answers, which the other sites supply.
        """
        _check_texts(texts)
        limits = {"budget": budget, "prices": prices, "spending_cap": spending_cap}
        task = validate(Task, {"k": k, "buffer": buffer} | limits)
        trained_for, trained = open_allocator(Path(allocator)) if allocator else (None, None)
        method = method or trained_for or ("ridge" if self._saved else "two_phase")
        self._check_method(method, trained_for, seed)
        if method == "ridge":
            self._fitted = self._saved or self._fitted or self._fit_ridge()
            yield from self._fitted.answer(texts, [member.name for member in self._members])
            return
        network = self._connect(Tariff.of(len(self._members), task.prices, task.spending_cap))
        if allocator and trained:
            check_allocator(trained, Path(allocator), self._members, self._encoder, k)
        rng = np.random.default_rng(seed)
        context = Context(network, k, rng, self._proxy, trained, buffer, (), task.total_budget)
        asking = Asking(network, context, self._predictor, self._classes, self._words)
        for part in batches("asking", len(texts), "texts", network.batch_size):
            vectors = self._encoder.embed(texts[part], place=partial(_nth_text, part.start))
            yield from asking.answer(method, texts[part], vectors)

    def fit(
        self,
        texts: Sequence[str],
        path: File,
        *,
        k: int = 8,
        method: str = "learned",
        delta: int = 2,
        quant_ratio: float = 0.5,
        seed: int = 0,
    ) -> int:
        """Train an allocator for `learned` or `joint` on texts like the queries to come.

        The sites send only distances, and their number is returned. For `ridge` they send only
        statistics, `texts` are not used, and the file is for the argument `model`.
        """
        _check_texts(texts)
        task = validate(Task, {"k": k, "delta": delta, "quant_ratio": quant_ratio})
        _check_seed(seed)
        trained = [*(name for name, info in METHODS.items() if info.allocator), "ridge"]
        if method not in trained:
            raise DisticlError(unknown("method to train for", method, trained))
        if method == "ridge":
            check_target(Path(path), "a ridge model", Ridge.load)
            self._fit_ridge().ridge.save(Path(path))
            return 0
        network = self._connect()
        fit_allocator(network, self._members, self._encoder, texts, Path(path), task, method, seed)
        return network.ledger.distances

    def ledgers(self) -> dict[str, dict[str, dict[str, int]] | None]:
        """For each URL, the `server`'s totals and the `site`'s, or None if it is down."""
        audits = {m: m.site.audit for m in self._members if isinstance(m.site, RemoteSite)}
        results = LiveNetwork(self._members, self._timeout).call(audits)
        return {member.name: None for member in audits} | {
            member.name: {"server": ours.model_dump(), "site": theirs.model_dump()}
            for member, (ours, theirs) in results.items()
        }

    def privacy_spent(self) -> dict[str, dict[str, float]]:
        """For each private site that answers: its `releases`, and their `epsilon` and `delta`."""
        self.ledgers()
        sites = {m.name: m.site for m in self._members if isinstance(m.site, RemoteSite)}
        return {name: site.spent.model_dump() for name, site in sites.items() if site.spent}

    def close(self) -> None:
        for member in self._members:
            if isinstance(member.site, RemoteSite):
                member.site.close()
        if self._ledger:
            self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, path: File) -> Site:
        cache = home("XDG_CACHE_HOME", ".cache")
        return Site(Path(path), self._encoder, cache, "text", None, *self._columns, self._dialect)

    def _fit_ridge(self) -> RidgeModel:
        return RidgeModel.fit(self._connect(), self._members, self._classes.names, self._featuriser)

    def _connect(self, tariff: Tariff | None = None) -> LiveNetwork:
        if not self._members:
            raise DisticlError("this needs clients; a saved model alone answers only by ridge")
        network = LiveNetwork(self._members, self._timeout, tariff)
        network.connect(self._encoder, self._classes)
        if self._proxy:
            self._proxy.admit(self._proxy.greet(), self._encoder, self._classes)
        if not self._classes.names:
            raise DisticlError("no site that answered has any examples to share")
        return network

    def _check_method(self, method: str, trained_for: str | None, seed: int) -> None:
        if method not in METHODS:
            raise DisticlError(unknown("method", method, METHODS))
        info = METHODS[method]
        if info.pool:
            raise DisticlError(f"{method} would keep the sites' examples; it is for studies only")
        if method == "cascade":
            raise DisticlError("cascade is tuned on a labelled proxy set; it is for studies only")
        if info.allocator and not trained_for:
            raise DisticlError(f"{method} needs an allocator; train one with `disticl fit`")
        if trained_for not in (None, method):
            raise DisticlError(
                f"{method} cannot use this allocator; choose the method `{trained_for}`"
            )
        if info.proxy and not self._proxy:
            raise DisticlError(f"{method} needs a proxy file of the server's own examples")
        if not (info.clients or info.proxy or self._predictor.llm):
            raise DisticlError(f"{method} needs an LLM")
        _check_seed(seed)


def _load_llm(llm: str | Mapping[str, Any] | None) -> LanguageModel | None:
    if llm is None or llm == NO_LLM:
        return None
    return open_llm(validate(LLM, {"name": llm} if isinstance(llm, str) else llm, "llm"))


def _nth_text(first: int, number: int) -> str:
    return f"text {first + number + 1}"


def _check_texts(texts: Sequence[str]) -> None:
    if isinstance(texts, str):
        raise DisticlError("expected a list of texts, not one text")
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str) or not text.strip():
            raise DisticlError(f"text {number} is empty or not a text")
        if text.encode(errors="replace").decode() != text:
            raise DisticlError(f"text {number} is not valid Unicode")


def _check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise DisticlError("the seed must be a whole number from 0")
