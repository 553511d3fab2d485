"""Mix an LLM's probabilities with the neighbours' vote, by a weight chosen for each seed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from disticl.arrays import Doubles
from disticl.federation.answers import answer_by_vote
from disticl.report.metrics import ROW, read_answers
from disticl.retrieval.vote import choose_weight, interpolate
from disticl.stages.answering import Questions, judge, save_predictions


def run(
    out: Path,
    dataset: Path,
    retrieved: Path,
    answers: Sequence[Path],
    seeds: Sequence[Sequence[int]],
    weight: float | None = None,
    tuning: Path | None = None,
    tuning_answers: Sequence[Path] = (),
) -> None:
    """`seeds` pairs each seed with the one whose answers stand for it.

    `tuning` holds examples gathered for proxy texts. The queries' labels play no part.
    """
    rows, notes = _both(Questions(dataset, retrieved), answers)
    weights, bills = dict.fromkeys((seed for seed, _ in seeds), weight or 0.0), []
    if tuning:
        questions = Questions(dataset, tuning)
        trials, _ = _both(questions, tuning_answers)
        for seed, own in trials.groupby("seed"):
            weights[seed] = choose_weight(*_tables(own), own["label"].to_numpy())
        bills = [{"seed": bill["seed"], "setup": bill["queries"]} for bill in questions.bills]
    parts = []
    for seed, source in seeds:
        own = rows[rows["seed"] == source]
        mixed = judge(interpolate(*_tables(own), weights[seed]))
        parts.append(own.drop(columns="voted").assign(seed=seed, weight=weights[seed], **mixed))
    table = pd.concat(parts)
    save_predictions(out, {name: table[name].tolist() for name in table}, notes | {"bills": bills})


def _both(questions: Questions, shards: Sequence[Path]) -> tuple[pd.DataFrame, dict[str, Any]]:
    voted = answer_by_vote(questions.items, len(questions.classes)).probabilities
    answered, notes = read_answers(shards)
    return pd.DataFrame(questions.keys | {"voted": list(voted)}).merge(answered, on=ROW), notes


def _tables(rows: pd.DataFrame) -> tuple[Doubles, Doubles]:
    return np.stack(rows["probabilities"].tolist()), np.stack(rows["voted"].tolist())
