"""Put one batch of queries to a live network, and account for what each of them cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from disticl.arrays import Floats, Ints
from disticl.data.labels import label_key
from disticl.errors import DisticlError, print_warning
from disticl.icl.methods import baselines, two_phase
from disticl.icl.methods.base import Context, Gathered, Method
from disticl.icl.predictor import Answers, Predictor, Question
from disticl.live.answers import Answer, Example
from disticl.live.members import IDS_PER_MEMBER, Classes
from disticl.live.network import LiveNetwork, NoSiteError

_ASKS_NOBODY = (baselines.zero_shot, baselines.proxy_only)


@dataclass(frozen=True)
class _Fetched:
    question: Question
    examples: list[Example]
    sent: Ints  # [examples and distances, clients]


@dataclass(frozen=True)
class Asking:
    network: LiveNetwork
    context: Context
    predictor: Predictor
    classes: Classes
    words: Mapping[str, str]  # for the prompt, by `label_key`
    warned: set[str]  # the notes that have been printed

    def answer(self, method: Method, texts: Sequence[str], vectors: Floats) -> list[Answer]:
        network, fetched = self.network, self._filled(method, texts, vectors)
        names, found = self._predict([own.question for own in fetched])
        answers = [
            Answer(
                text=own.question.query,
                label=names[int(found.probabilities[n].argmax())],
                probabilities=dict(zip(names, found.probabilities[n].tolist(), strict=True)),
                examples=own.examples,
                examples_sent=dict(zip(network.names, own.sent[0].tolist(), strict=True)),
                distances_sent=dict(zip(network.names, own.sent[1].tolist(), strict=True)),
                spent=float(network.tariff.cost(own.sent[0])),
                unreachable=[name for name in network.names if name in network.failures],
                reasons=dict(network.failures),
                decided_by=found.decided_by[n],
                examples_used=int(found.used[n]),
            )
            for n, own in enumerate(fetched)
        ]
        self._warn(found)
        return answers

    def _filled(self, method: Method, texts: Sequence[str], vectors: Floats) -> list[_Fetched]:
        """A query that a failed site left short of examples is put to the others, by `two_phase`.

        Not under a spending cap, though: a site may have billed the reply that was lost.
        """
        network, full = self.network, min(self.context.k, self.context.budget)
        heeded = len(network.failures) if method is two_phase.gather else 0
        fetched = self._fetch(method, texts, vectors)
        while method not in _ASKS_NOBODY and network.tariff.cap == inf:
            short = [n for n, own in enumerate(fetched) if len(own.question.labels) < full]
            if not short or heeded == len(network.failures):
                break
            heeded = len(network.failures)
            try:
                again = self._fetch(two_phase.gather, [texts[n] for n in short], vectors[short])
            except NoSiteError:
                if not all(own.examples for own in fetched):
                    raise
                break  # what was paid for still answers this batch
            for n, new in zip(short, again, strict=True):
                better = max(new, fetched[n], key=lambda own: len(own.question.labels))
                fetched[n] = replace(better, sent=fetched[n].sent + new.sent)
        return fetched

    def _fetch(self, method: Method, texts: Sequence[str], vectors: Floats) -> list[_Fetched]:
        network = self.network
        gathered = method(replace(self.context), vectors)  # a new one asks for the summaries anew
        chosen, tally = gathered.chosen, network.tally(len(texts))
        given = examples_given(gathered, network.names, list(self.classes.names))
        shared = np.where(chosen.texts == "", np.array(None), chosen.texts)
        return [
            _Fetched(
                Question(text, shared[n, kept], chosen.labels[n, kept], chosen.distances[n, kept]),
                given[n],
                np.stack([tally.examples[n], tally.distances[n]]),
            )
            for n, (text, kept) in enumerate(zip(texts, chosen.present, strict=True))
        ]

    def _predict(self, questions: Sequence[Question]) -> tuple[list[str], Answers]:
        offered = sorted(self.classes.current.union(*(own.labels.tolist() for own in questions)))
        names = [self.classes.names[number] for number in offered]
        asked = [replace(own, labels=np.searchsorted(offered, own.labels)) for own in questions]
        words = tuple(self.words.get(label_key(name), name) for name in names)
        if len(set(words)) < len(words):
            raise DisticlError("two labels have the same word in the prompt")
        for key in self.words.keys() - set(map(label_key, names)) - self.warned:
            self.warned.add(key)
            print_warning(f"no site has the label {key!r}, so its word is not used")
        prompt = self.predictor.prompt.model_copy(update={"labels": words})
        return names, replace(self.predictor, prompt=prompt).predict(asked)

    def _warn(self, found: Answers) -> None:
        """Each note comes once in a call. The answers say which texts it concerns."""
        capped = self.network.tariff.cap < inf
        rest = "under a spending cap, nobody fills in" if capped else "the other sites fill in"
        notes = [
            f"{name} dropped out ({why}); {rest}" for name, why in self.network.failures.items()
        ]
        notes += [
            "some of the LLM's replies named no label, so the vote answered"
        ] * found.unmatched
        notes += ["some answers rest on no example, and are guesses"] * ("none" in found.decided_by)
        for note in notes:
            if note not in self.warned:
                self.warned.add(note)
                print_warning(note)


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
