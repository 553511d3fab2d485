"""Answer one method's queries, for all seeds, with an LLM."""

import sys
from pathlib import Path
from typing import Any

from disticl.config.names import Order, Precision, Rule
from disticl.config.tasks import Prompt
from disticl.federation.answers import answer_by_llm
from disticl.llm.huggingface import HuggingFaceLLM
from disticl.stages.answering import Questions
from disticl.stages.download_model import pinned_revision


def run(
    out: Path,
    dataset: Path,
    retrieved: Path,
    model: Path,
    llm: str,
    precision: Precision,
    chat: bool,
    prompt: dict[str, Any],
    order: Order,
    scoring: Rule,
    shard: int,
    shards: int,
    cache_dir: str,
) -> None:
    questions = Questions(dataset, retrieved, shard, shards)
    scorer = HuggingFaceLLM(llm, pinned_revision(model), precision, chat, offline=True)
    wording = Prompt.model_validate(prompt | {"labels": prompt["labels"] or questions.classes})
    answers = answer_by_llm(questions.items, scorer, wording, order, scoring, Path(cache_dir))
    print(f"{len(questions.items)} prompts, {answers.scored} of them new", file=sys.stderr)
    questions.save(out, answers, scorer.identity, scorer.precision)
