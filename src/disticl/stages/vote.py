"""Answer one method's queries, for all seeds, by the neighbours' vote."""

from pathlib import Path

from disticl.federation.answers import answer_by_vote
from disticl.stages.answering import Questions


def run(out: Path, dataset: Path, retrieved: Path) -> None:
    questions = Questions(dataset, retrieved)
    questions.save(out, answer_by_vote(questions.items, len(questions.classes)))
