"""Answer one method's queries, for all seeds, with an LLM or by the vote."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from disticl.config.names import Order, Rule
from disticl.config.tasks import Prompt
from disticl.data.dataset import Dataset
from disticl.federation.answers import Question, answer_by_llm, answer_by_vote
from disticl.report.manifest import describe_hardware
from disticl.storage import read_table, write_table


def run(
    out: Path,
    dataset: Path,
    retrieved: Path,
    llm: dict[str, Any] | None = None,
    prompt: dict[str, Any] | None = None,
    order: Order = "nearest_last",
    scoring: Rule = "likelihood",
    shard: int = 0,
    shards: int = 1,
    cache_dir: str = "",
) -> None:
    data = Dataset.load(dataset)
    columns, _ = read_table(retrieved, "retrieved")
    # A query's seeds stay in one shard, where their prompts share prefixes or are equal.
    mine = np.unique(columns["query"], return_inverse=True)[1] % shards == shard
    columns = {name: column[mine] for name, column in columns.items()}
    query_ids = data.n_train + columns["query"]
    questions = [
        Question(data.texts[query], data.texts[ids], data.labels[ids], distances)
        for query, ids, distances in zip(
            query_ids, columns["ids"], columns["distances"], strict=True
        )
    ]
    if llm is None or prompt is None:
        answers, identity = answer_by_vote(questions, len(data.classes)), None
    else:
        from disticl.llm.huggingface import HuggingFaceLLM  # the vote needs no torch

        model = HuggingFaceLLM(**llm)
        wording = Prompt(**prompt | {"labels": prompt["labels"] or data.classes})
        answers = answer_by_llm(questions, model, wording, order, scoring, Path(cache_dir))
        identity = model.identity
        print(f"{len(questions)} prompts, {answers.scored} of them new", file=sys.stderr)
    result = {name: columns[name] for name in ("seed", "variant", "query")} | {
        "label": data.labels[query_ids],
        "prediction": answers.probabilities.argmax(axis=1),
        "probabilities": list(answers.probabilities),
        "dropped": answers.dropped,
    }
    write_table(out, "predictions", result, model=identity, hardware=describe_hardware())
