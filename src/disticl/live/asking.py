"""Put one batch of queries to a live network, and account for what each of them cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from disticl.arrays import Doubles, Floats
from disticl.icl.methods.base import Context, Gathered
from disticl.icl.methods.registry import GATHER
from disticl.icl.predictor import Predictor, Question
from disticl.icl.settings.names import METHODS
from disticl.live.members import IDS_PER_MEMBER, Classes
from disticl.live.network import LiveNetwork


@dataclass(frozen=True)
class Example:
    """An example that a site gave. `text` is None if the site shares only labels."""

    client: str
    label: str
    distance: float
    text: str | None


@dataclass(frozen=True)
class Answer:
    text: str
    label: str
    probabilities: dict[str, float]
    examples: list[Example]  # nearest first
    examples_sent: dict[str, int]  # by client
    distances_sent: dict[str, int]
    spent: float  # by the prices given, or 0
    unreachable: list[str]
    reasons: dict[str, str]  # why each of those gave no answer


@dataclass(frozen=True)
class Asking:
    network: LiveNetwork
    context: Context
    predictor: Predictor
    classes: Classes

    def answer(self, method: str, texts: Sequence[str], vectors: Floats) -> list[Answer]:
        """A query whose whole budget fell on sites that failed is put to the others.

        Not under a spending cap, though: a site may have billed the reply that was lost.
        """
        answers = self._once(method, texts, vectors)
        failed, may_retry = 0, METHODS[method].clients and self.network.tariff.cap == inf
        while may_retry and failed < len(self.network.failures):
            failed = len(self.network.failures)
            bare = [n for n, answer in enumerate(answers) if not answer.examples]
            again = self._once("two_phase", [texts[n] for n in bare], vectors[bare]) if bare else []
            for n, answer in zip(bare, again, strict=True):
                before = answers[n].distances_sent
                total = {name: before[name] + more for name, more in answer.distances_sent.items()}
                answers[n] = replace(answer, distances_sent=total)
        return answers

    def _once(self, method: str, texts: Sequence[str], vectors: Floats) -> list[Answer]:
        network, clients = self.network, self.network.names
        summaries = network.published(vectors.shape[1]) if METHODS[method].summaries else []
        gathered = GATHER[method](replace(self.context, summaries=summaries), vectors)
        names, tally = list(self.classes.names), network.tally(len(texts))
        rows = zip(
            texts,
            self._probabilities(texts, gathered, names),
            examples_given(gathered, clients, names),
            tally.distances.tolist(),
            network.tariff.cost(tally.examples).tolist(),
            strict=True,
        )
        return [
            Answer(
                text=text,
                label=names[int(odds.argmax())],
                probabilities=dict(zip(names, odds.tolist(), strict=True)),
                examples=examples,
                examples_sent={c: sum(e.client == c for e in examples) for c in clients},
                distances_sent=dict(zip(clients, distances, strict=True)),
                spent=spent,
                unreachable=[c for c in clients if c in network.failures],
                reasons=dict(network.failures),
            )
            for text, odds, examples, distances, spent in rows
        ]

    def _probabilities(self, texts: Sequence[str], gathered: Gathered, names: list[str]) -> Doubles:
        chosen = gathered.chosen
        shared = np.where(chosen.texts == "", np.array(None), chosen.texts)
        questions = [
            Question(text, shared[n, kept], chosen.labels[n, kept], chosen.distances[n, kept])
            for n, (text, kept) in enumerate(zip(texts, chosen.present, strict=True))
        ]
        prompt = self.predictor.prompt.model_copy(update={"labels": tuple(names)})
        return replace(self.predictor, prompt=prompt).predict(questions).probabilities


def examples_given(gathered: Gathered, clients: list[str], names: list[str]) -> list[list[Example]]:
    received = gathered.received.nearest(gathered.received.ids.shape[1])
    tables = (received.ids, received.labels, received.distances, received.texts)
    return [
        [
            Example(clients[number // IDS_PER_MEMBER], names[label], distance, text or None)
            for number, label, distance, text in zip(*row, strict=True)
            if number >= 0
        ]
        for row in zip(*(table.tolist() for table in tables), strict=True)
    ]
