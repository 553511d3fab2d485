"""Answer queries from their examples, by an LLM or by the examples' vote."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from disticl.arrays import Floats, Ints, Texts
from disticl.cache import Cache
from disticl.config.names import Order, Rule
from disticl.config.tasks import Prompt
from disticl.llm.base import LanguageModel, Scores
from disticl.llm.prompts import fit_prompt
from disticl.retrieval.vote import vote


@dataclass(frozen=True)
class Question:
    """A query with the examples that a method chose for it, its first choice first."""

    query: str
    texts: Texts
    labels: Ints
    distances: Floats


@dataclass(frozen=True)
class Answers:
    probabilities: Scores  # [queries, classes]
    dropped: Ints  # examples that did not fit into each prompt
    scored: int = 0  # prompts that were not in the cache


def answer_by_vote(questions: Sequence[Question], classes: int) -> Answers:
    rows = [vote(question.labels, question.distances, classes) for question in questions]
    return Answers(np.reshape(rows, (-1, classes)), np.zeros(len(rows), np.int64))


def answer_by_llm(
    questions: Sequence[Question],
    llm: LanguageModel,
    prompt: Prompt,
    order: Order,
    rule: Rule,
    cache_dir: Path | None,
) -> Answers:
    step = 1 if order == "nearest_first" else -1
    fits = partial(llm.fits, labels=prompt.labels)
    prompts, dropped = [], []
    for question in questions:
        shots = list(zip(question.texts, question.labels.tolist(), strict=True))
        distances = question.distances.tolist()
        text, lost = fit_prompt(prompt, shots[::step], distances[::step], question.query, fits)
        prompts.append(text)
        dropped.append(lost)
    cache = Cache(cache_dir and cache_dir / "scores", [llm.identity, rule, prompt.labels])
    stream = partial(llm.stream, labels=prompt.labels, rule=rule)
    scores = np.reshape(cache.rows(prompts, stream, "scoring", "prompts"), (-1, len(prompt.labels)))
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    return Answers(probabilities, np.array(dropped, np.int64), cache.computed)
