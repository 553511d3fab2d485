"""Answer one method's queries, for all seeds, by the neighbours' vote."""

from pathlib import Path

import numpy as np

from disticl.federation.answers import answer_by_vote, write_by_vote
from disticl.stages.answering import Questions


def run(out: Path, dataset: Path, retrieved: Path) -> None:
    questions = Questions(dataset, retrieved)
    if questions.generation:
        lines = write_by_vote(questions.items, questions.classes)
        questions.save_written(out, lines, np.zeros(len(lines), np.int64))
    else:
        questions.save(out, answer_by_vote(questions.items, len(questions.classes)))
