"""Put one batch of queries to a live network, and account for what each of them cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

from disticl.arrays import Floats
from disticl.config.names import METHODS
from disticl.federation.live_network import LiveNetwork
from disticl.federation.members import Classes
from disticl.federation.reading import Answer, Reader, examples_given
from disticl.methods.base import Context, get_method


@dataclass(frozen=True)
class Asking:
    network: LiveNetwork
    context: Context
    reader: Reader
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
        gathered = get_method(method)(replace(self.context, summaries=summaries), vectors)
        names, tally = list(self.classes.names), network.tally(len(texts))
        rows = zip(
            texts,
            self.reader.probabilities(texts, gathered, names),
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
