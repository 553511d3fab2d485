"""Everything that decides a federation's answers, and the loop that gives them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from disticl.clients.tariff import Tariff
from disticl.errors import DisticlError, TextError
from disticl.icl.methods.base import Context
from disticl.icl.methods.cascade import Cascade
from disticl.icl.methods.method_file import MethodFile
from disticl.icl.methods.registry import GATHER
from disticl.icl.predictor import Predictor
from disticl.icl.settings.names import method_info
from disticl.icl.settings.tasks import Task
from disticl.live.answers import Answer, Thresholds
from disticl.live.asking import Asking
from disticl.live.network import LiveNetwork, NoSiteError
from disticl.live.ridge_model import RidgeModel
from disticl.live.roster import Roster
from disticl.live.wire import MOST_QUERIES
from disticl.llm.prompts import build_prompt
from disticl.progress import batches


@dataclass
class Policy:
    method: str
    task: Task  # for k, the budget and the prices
    predictor: Predictor
    words: Mapping[str, str]  # for the prompt, by `label_key`
    seed: int = 0
    fitted: Any = None  # an allocator, or what the file's `fit` returned
    check: Callable[[], None] = lambda: None  # once the sites have said who they are
    code: MethodFile | None = None
    ridge: RidgeModel | None = None
    cascade: Cascade = field(default_factory=Cascade)

    def answers(
        self, roster: Roster, texts: Sequence[str], thresholds: Thresholds
    ) -> Iterator[Answer]:
        info = method_info(self.method)
        if thresholds.max_distance is not None and (info.statistics or not info.clients):
            raise DisticlError(
                f"max_distance needs the sites' examples, which {self.method} does without"
            )
        self._check_texts(texts)
        if not texts:
            self._warm_up(roster)
        found = (
            self._by_ridge(roster, self.ridge, texts)
            if self.ridge
            else self._by_examples(roster, texts)
        )
        return map(thresholds.apply, found)

    def fit_code(self, roster: Roster) -> None:
        """As in a study, the set-up is outside the spending cap, and takes every site."""
        if self.code and self.code.fits:
            network = roster.connect()
            self.fitted = self.code.fit(self._context(roster, network))
            network.require_all()

    def _warm_up(self, roster: Roster) -> None:
        """A call without texts loads the models, so that a service's first caller need not wait."""
        roster.encoder.check()
        if self.ridge:
            self.ridge.featuriser([])
        if (llm := self.predictor.llm) and not llm.usage:  # an endpoint would be paid for it
            list(llm.stream(["a "], ["a", "b"], "likelihood"))

    def _check_texts(self, texts: Sequence[str]) -> None:
        check_texts(texts)
        for text in texts:  # before any site is paid
            build_prompt(self.predictor.prompt, [], text)

    def _context(self, roster: Roster, network: LiveNetwork) -> Context:
        task, rng = self.task, np.random.default_rng(self.seed)
        published = partial(roster.summaries, network)
        return Context(
            network,
            task.k,
            rng,
            roster.held,
            self.fitted,
            task.buffer,
            published,
            task.total_budget,
        )

    def _network(self, roster: Roster) -> LiveNetwork:
        return roster.network(
            Tariff.of(len(roster.members), self.task.prices, self.task.spending_cap)
        )

    def _by_examples(
        self, roster: Roster, texts: Sequence[str], network: LiveNetwork | None = None
    ) -> Iterator[Answer]:
        network = self._network(roster) if network is None else network
        method = self.code or GATHER["two_phase" if self.ridge else self.method]
        try:
            context = self._context(roster, roster.connect(network))
            self.check()
            asking = Asking(
                network, context, self.predictor, roster.classes, self.words, roster.warned()
            )
            for part in batches("asking", len(texts), "texts", network.batch_size):
                vectors = roster.encoder.embed(texts[part], place=partial(_nth_text, part.start))
                yield from asking.answer(method, texts[part], vectors)
        finally:
            roster.note_failures(network)

    def _by_ridge(
        self, roster: Roster, ridge: RidgeModel, texts: Sequence[str]
    ) -> Iterator[Answer]:
        for part in batches("asking", len(texts), "texts", MOST_QUERIES):
            answers = ridge.answer(texts[part], roster.names)
            odds = np.array([[*own.probabilities.values()] for own in answers])
            unsure = np.flatnonzero(self.cascade.unsure(odds))
            helped = self._helped(roster, [answers[n] for n in unsure]) if len(unsure) else []
            for n, own in zip(unsure, helped, strict=True):
                answers[n] = own
            yield from answers

    def _helped(self, roster: Roster, unsure: list[Answer]) -> list[Answer]:
        """With no site there, ridge's answers stand, and say so."""
        network = self._network(roster)
        try:
            found = list(self._by_examples(roster, [own.text for own in unsure], network))
        except NoSiteError:
            failed = dict(network.failures)
            return [replace(own, unreachable=list(failed), reasons=failed) for own in unsure]
        return [*map(self._blend, unsure, found)]

    def _blend(self, ridge: Answer, helper: Answer) -> Answer:
        labels = list(ridge.probabilities | helper.probabilities)
        both = (
            np.array([[own.probabilities.get(n, 0) for n in labels]]) for own in (ridge, helper)
        )
        (odds,) = self.cascade.blend(*both)
        probabilities = dict(zip(labels, odds.tolist(), strict=True))
        return replace(
            helper, label=labels[odds.argmax()], probabilities=probabilities, decided_by="cascade"
        )


def _nth_text(first: int, number: int) -> str:
    return f"text {first + number + 1}"


def check_texts(texts: Sequence[str]) -> None:
    if isinstance(texts, str):
        raise DisticlError("expected a list of texts, not one text")
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str) or not text.strip():
            raise TextError(f"text {number} is empty or not a text")
        if text.encode(errors="replace").decode() != text:
            raise TextError(f"text {number} is not valid Unicode")


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise DisticlError("the seed must be a whole number from 0")
