"""From the examples that a batch of queries gathered to the answers that a caller sees."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from disticl.config.tasks import Prompt
from disticl.federation.answers import Question, answer_by_llm, answer_by_vote
from disticl.federation.members import IDS_PER_MEMBER
from disticl.llm.base import LanguageModel, Scores
from disticl.methods.base import Gathered
from disticl.retrieval.vote import interpolate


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


class Reader:
    """Answers by the examples' vote, or with an LLM. It keeps and caches nothing."""

    def __init__(
        self, llm: LanguageModel | None, prompt: Prompt, mix: float, calibrate: bool
    ) -> None:
        self.llm, self._prompt, self._mix, self._calibrate = llm, prompt, mix, calibrate
        self._lock = threading.Lock()

    def probabilities(self, texts: Sequence[str], gathered: Gathered, names: list[str]) -> Scores:
        chosen = gathered.chosen
        questions = [
            Question(text, chosen.texts[n, kept], chosen.labels[n, kept], chosen.distances[n, kept])
            for n, (text, kept) in enumerate(zip(texts, chosen.present, strict=True))
        ]
        voted = answer_by_vote(questions, len(names)).probabilities
        if self.llm is None:
            return voted
        # Examples without text cannot stand in a prompt. They vote, with their share of the weight.
        readable = [_subset(question, with_text=True) for question in questions]
        mute = [_subset(question, with_text=False) for question in questions]
        share = np.array(
            [[len(m.labels) / max(1, len(q.labels))] for m, q in zip(mute, questions, strict=True)]
        )
        prompt = self._prompt.model_copy(update={"labels": tuple(names)})
        with self._lock:
            read = answer_by_llm(
                readable, self.llm, prompt, "nearest_last", "likelihood", None, self._calibrate
            ).probabilities
        read = np.where(read.any(axis=1, keepdims=True), read, voted)  # if it named no label
        read = (1 - share) * read + share * answer_by_vote(mute, len(names)).probabilities
        return interpolate(read, voted, self._mix)


def _subset(question: Question, with_text: bool) -> Question:
    kept = (question.texts != "") == with_text
    return replace(
        question,
        texts=question.texts[kept],
        labels=question.labels[kept],
        distances=question.distances[kept],
    )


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
