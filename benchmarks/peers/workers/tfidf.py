"""TF-IDF with logistic regression: each site alone, and on all sites' texts in one place."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.peers.workers.task import Ints, Record, Task, cpu_seconds, least_seconds

TERMS: dict[str, Record] = {
    "words and pairs": {"ngram_range": (1, 2)},
    "2 to 4 characters": {"analyzer": "char_wb", "ngram_range": (2, 4), "min_df": 2},
}
PENALTIES = (3, 30, 300)  # scikit-learn's C


def _terms(name: str) -> Any:
    return TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **TERMS[name])


def _head(penalty: float) -> Any:
    return LogisticRegression(C=penalty, max_iter=1000)


def _groups(task: Task, pooled: bool) -> list[range]:
    """The sites that share a model."""
    return [task.sites] if pooled else [range(site, site + 1) for site in task.sites]


def _try_terms(task: Task, pooled: bool, name: str) -> Record:
    answers: dict[float, list[Ints]] = {penalty: [] for penalty in PENALTIES}
    for sites in _groups(task, pooled):
        rows, terms = np.concatenate([task.tuning(site)[0] for site in sites]), _terms(name)
        table = terms.fit_transform(task.texts[rows])
        held = [terms.transform(task.texts[task.tuning(site)[1]]) for site in sites]
        for penalty, found in answers.items():
            found += map(_head(penalty).fit(table, task.labels[rows]).predict, held)
    return {"accuracies": [*map(task.accuracy, answers.values())]}


def _method(task: Task, pooled: bool) -> Record:
    tried: dict[tuple[str, int], float] = {}
    for number, name in enumerate(TERMS):
        part = f"tfidf-{'pooled' if pooled else 'alone'}-{number}"
        accuracies = task.kept(part, partial(_try_terms, task, pooled, name))["accuracies"]
        tried |= {(name, c): share for c, share in zip(PENALTIES, accuracies, strict=True)}
    (name, penalty), seconds, answers = max(tried, key=tried.__getitem__), 0.0, []
    for sites in _groups(task, pooled):
        rows, start = np.concatenate([*map(task.train, sites)]), cpu_seconds()
        model = make_pipeline(_terms(name), _head(penalty)).fit(task.texts[rows], task.labels[rows])
        seconds += cpu_seconds() - start
        answers += [model.predict(task.texts[task.test(site)]).tolist() for site in sites]
    texts = sum(len(text.encode()) for text in task.texts[: len(task.labels)])
    return {
        "answers": answers,
        "seconds": seconds,
        "rounds": int(pooled),
        "bytes": pooled * texts / len(task.sites),
        "rate": len(task.sample) / least_seconds(lambda: model.predict_proba(task.sample)),
        "chosen": f"{name}, C {penalty}",
    }


def _both(task: Task) -> Record:
    alone, pooled = _method(task, False), _method(task, True)
    return {"methods": {"TF-IDF, alone": alone, "TF-IDF, pooled": pooled}}


if __name__ == "__main__":
    given = Task(Path(sys.argv[1]))
    given.kept(sys.argv[2], partial(_both, given))
