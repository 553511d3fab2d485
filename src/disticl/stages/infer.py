"""Answer one method's queries, for all seeds, with an LLM."""

import sys
from pathlib import Path
from typing import Any

from disticl.config.llms import LLM
from disticl.config.names import Order, Rule
from disticl.config.tasks import Prompt
from disticl.federation.answers import answer_by_llm, write_by_llm
from disticl.llm.backends import open_llm
from disticl.stages.answering import Questions
from disticl.stages.download_model import pinned_revision


def run(
    out: Path,
    dataset: Path,
    retrieved: Path,
    llm: dict[str, Any],
    prompt: dict[str, Any],
    order: Order,
    cache_dir: str,
    model: Path | None = None,
    scoring: Rule = "likelihood",
    calibrate: bool = False,
    max_tokens: int = 1,
    shard: int = 0,
    shards: int = 1,
) -> None:
    questions, cache = Questions(dataset, retrieved, shard, shards), Path(cache_dir)
    reader = open_llm(LLM(**llm), pinned_revision(model) if model else None, offline=True)
    wording = Prompt.model_validate(prompt | {"labels": prompt["labels"] or questions.classes})
    facts = {"model": reader.identity, "precision": reader.precision}
    if questions.generation:
        lines, dropped = write_by_llm(questions.items, reader, wording, order, max_tokens, cache)
        questions.save_written(out, lines, dropped, usage=reader.usage, **facts)
    else:
        answers = answer_by_llm(questions.items, reader, wording, order, scoring, cache, calibrate)
        prompts = len(questions.items) * (1 + calibrate)
        print(f"{prompts} prompts, {answers.scored} of them new", file=sys.stderr)
        questions.save(out, answers, usage=reader.usage, **facts)
