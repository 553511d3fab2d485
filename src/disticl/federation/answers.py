"""Answer queries from their examples, by an LLM or by the examples' vote."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from disticl.arrays import Doubles, Floats, Ints, Texts
from disticl.cache import Cache
from disticl.config.names import Order, Rule
from disticl.config.tasks import Prompt
from disticl.llm.base import LanguageModel
from disticl.llm.generation import generate
from disticl.llm.prompts import Shot, build_prompt, fit_examples
from disticl.retrieval.vote import vote

_CONTENT_FREE = "N/A"
_LEAST = 1e-9  # an endpoint gives no probability to the labels beyond its few alternatives


@dataclass(frozen=True)
class Question:
    """A query with the examples that a method chose for it, its first choice first."""

    query: str
    texts: Texts
    labels: Ints
    distances: Floats


@dataclass(frozen=True)
class Answers:
    probabilities: Doubles  # [queries, classes]; all zero where an answer matched no label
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
    calibrate: bool = False,
) -> Answers:
    """`calibrate` divides by the answer that the same examples get for a query without content
    (Zhao et al., 2021). The two prompts share their prefix, so that costs a local model little."""
    shown, dropped = _arrange(questions, prompt, order, partial(llm.fits, labels=prompt.labels))
    prompts = [build_prompt(prompt, s, q.query) for s, q in zip(shown, questions, strict=True)]
    if calibrate:
        prompts += [build_prompt(prompt, shots, _CONTENT_FREE) for shots in shown]
    cache = Cache(cache_dir and cache_dir / "scores", [llm.identity, rule, prompt.labels])
    stream = partial(llm.stream, labels=prompt.labels, rule=rule)
    scores = np.reshape(cache.rows(prompts, stream, "scoring", "prompts"), (-1, len(prompt.labels)))
    odds = _normalised(np.exp(scores - np.nan_to_num(scores.max(axis=1, keepdims=True))))
    if calibrate:
        real, empty = np.split(odds, 2)
        odds = _normalised(real / np.maximum(empty, _LEAST))
    return Answers(odds, dropped, cache.computed)


def write_by_vote(questions: Sequence[Question], targets: Sequence[str]) -> list[str]:
    """For a generation task: the target that the examples vote for."""
    return [
        targets[int(vote(q.labels, q.distances, 0).argmax())] if len(q.labels) else ""
        for q in questions
    ]


def write_by_llm(
    questions: Sequence[Question],
    llm: LanguageModel,
    prompt: Prompt,
    order: Order,
    max_tokens: int,
    cache_dir: Path | None,
) -> tuple[list[str], Ints]:
    """For a generation task: a line for each query, and the examples that were dropped."""
    shown, dropped = _arrange(
        questions, prompt, order, partial(llm.has_room, max_tokens=max_tokens)
    )
    prompts = [build_prompt(prompt, s, q.query) for s, q in zip(shown, questions, strict=True)]
    return generate(llm, prompts, max_tokens, cache_dir), dropped


def _arrange(
    questions: Sequence[Question], prompt: Prompt, order: Order, fits: Callable[[str], bool]
) -> tuple[list[list[Shot]], Ints]:
    """Each question's examples that fit, in the prompt's order, and how many did not."""
    shown = []
    for question in questions:
        places = np.arange(len(question.labels))[:: 1 if order == "nearest_first" else -1]
        if order == "shuffled":  # by the query, so that no method or shard gets a luckier draw
            places = np.random.default_rng(zlib.crc32(question.query.encode())).permutation(places)
        shots = list(zip(question.texts[places], question.labels[places].tolist(), strict=True))
        distances = question.distances[places].tolist()
        shown.append(fit_examples(prompt, shots, distances, question.query, fits))
    dropped = [len(q.labels) - len(shots) for q, shots in zip(questions, shown, strict=True)]
    return shown, np.array(dropped, np.int64)


def _normalised(weights: Doubles) -> Doubles:
    return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))
