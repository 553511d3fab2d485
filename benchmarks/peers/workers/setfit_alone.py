"""SetFit at each site alone: a few contrastive steps on the encoder, and a logistic head."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments
from sklearn.linear_model import LogisticRegression

from benchmarks.peers.workers.task import Ints, Record, Task, best_rate, cpu_seconds

STEPS, PAIRS, TOKENS = 20, 8, 128
RATES = (2e-5, 1e-4)  # SetFit's default, and a higher one since the steps are few
PENALTIES = (1, 10, 100, 1000)  # scikit-learn's C


def _open(task: Task) -> Any:
    return SetFitModel.from_pretrained(task.encoder, device="cpu")


def _tuned_body(task: Task, rows: Ints, rate: float) -> Any:
    model, texts, labels = _open(task), task.texts[rows].tolist(), task.labels[rows].tolist()
    model.model_body.max_seq_length = TOKENS
    arguments = TrainingArguments(
        output_dir=str(task.folder / "checkpoints"),
        batch_size=PAIRS,
        max_steps=STEPS,
        body_learning_rate=rate,
        save_strategy="no",
        report_to="none",
        show_progress_bar=False,
    )
    rows_given = Dataset.from_dict({"text": texts, "label": labels})
    Trainer(model, arguments, train_dataset=rows_given).train_embeddings(texts, labels)
    return model


def _head(task: Task, vectors: Any, rows: Ints, penalty: float) -> Any:
    return LogisticRegression(C=penalty, max_iter=1000).fit(vectors[rows], task.labels[rows])


def _embed(task: Task, model: Any, rows: Ints, vectors: Any = None) -> Any:
    """Into a table with a place for every row of the task."""
    found = model.encode(task.texts[rows].tolist(), batch_size=8, show_progress_bar=False)
    vectors = np.zeros((len(task.texts), found.shape[1])) if vectors is None else vectors
    vectors[rows] = found
    return vectors


def _try_rate(task: Task, rate: float) -> Record:
    """At the site of middling size only, since each trial trains the encoder."""
    site = sorted(task.sites, key=lambda site: len(task.train(site)))[len(task.sites) // 2]
    fit, held = task.tuning(site)
    vectors = _embed(task, _tuned_body(task, fit, rate), task.train(site))
    heads = (_head(task, vectors, fit, penalty) for penalty in PENALTIES)
    return {"accuracy": max(head.score(vectors[held], task.labels[held]) for head in heads)}


def _at_site(task: Task, site: int, rate: float) -> Record:
    """With a head for each penalty, so that one can be chosen for all sites afterwards."""
    (fit, held), train, test = task.tuning(site), task.train(site), task.test(site)
    start = cpu_seconds()
    model = _tuned_body(task, train, rate)
    vectors = _embed(task, model, train)
    body, trials = cpu_seconds() - start, []
    _embed(task, model, test, vectors)
    for penalty in PENALTIES:
        chosen_by = _head(task, vectors, fit, penalty).predict(vectors[held]).tolist()
        start = cpu_seconds()
        head = _head(task, vectors, train, penalty)
        trial = {"seconds": body + cpu_seconds() - start, "held": chosen_by}
        trials.append(trial | {"answers": head.predict(vectors[test]).tolist()})
    return {"trials": trials}


def _speed(task: Task) -> Record:
    """Training changes no shape, so the untrained encoder under a head takes the same time."""
    model, rows = _open(task), task.train(0)
    width = model.encode(["a"]).shape[1]
    model.model_head.fit(np.random.default_rng(0).random((len(rows), width)), task.labels[rows])
    rates, limits = {}, {"whole": model.model_body.max_seq_length, "cut": TOKENS}
    for name, tokens in limits.items():
        model.model_body.max_seq_length = tokens
        rates[name] = best_rate(task.sample, partial(model.predict_proba, show_progress_bar=False))
    return rates


def _train(task: Task) -> Record:
    tried = {r: task.kept(f"setfit-rate-{r:g}", partial(_try_rate, task, r)) for r in RATES}
    rate = max(RATES, key=lambda rate: tried[rate]["accuracy"])
    sites = [task.kept(f"setfit-site-{n}", partial(_at_site, task, n, rate)) for n in task.sites]
    by_penalty = dict(zip(PENALTIES, zip(*(s["trials"] for s in sites), strict=True), strict=True))
    penalty = max(PENALTIES, key=lambda c: task.accuracy([one["held"] for one in by_penalty[c]]))
    budget = f"{STEPS} steps of {PAIRS} pairs, {TOKENS} tokens"
    method = {
        "answers": [trial["answers"] for trial in by_penalty[penalty]],
        "seconds": sum(trial["seconds"] for trial in by_penalty[penalty]),
        "chosen": f"{budget}, rate {rate:g}, C {penalty}",
    }
    return {"methods": {"SetFit, alone": method}}


if __name__ == "__main__":
    given, part = Task(Path(sys.argv[1])), sys.argv[2]
    given.kept(part, partial({"setfit": _train, "setfit-speed": _speed}[part], given))
