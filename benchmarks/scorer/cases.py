"""The cases, and their seeded random prompts."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from disticl.icl.settings.tasks import builtin_tasks
from disticl.llm.prompts import Prompt, build_prompt

_DRAWS_PER_PROMPT = 100


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    k: int
    queries: int
    batch_sizes: tuple[int, ...]  # to try; long prompts fill a CPU without batching


# Few queries, because the peers read a prompt once per label and a run should take two cores no
# more than a quarter of an hour.
CASES = {
    case.name: case
    for case in (
        Case("subj", "Subj", k=32, queries=2, batch_sizes=(1, 2)),
        Case("sst5", "SST-5", k=32, queries=1, batch_sizes=(1,)),
        Case("agnews", "AG News", k=4, queries=3, batch_sizes=(1, 3)),
        Case("banking77", "Banking77", k=4, queries=1, batch_sizes=(1, 4, 8)),
    )
}


@dataclass(frozen=True)
class Workload:
    """A case's prompts. The first `case.queries` are timed; any others fill the trial's batches."""

    case: Case
    pool: list[str]
    labels: list[str]

    @property
    def prompts(self) -> list[str]:
        return self.pool[: self.case.queries]


def draw(case: Case, data_dir: Path, seed: int, fits: Callable[[str], bool]) -> Workload:
    """Every query gets examples of its own, so that prompts share little but the instruction."""
    folder = data_dir / case.name
    prompt = _prompt(folder)
    train, test = _rows(folder / "train.jsonl"), _rows(folder / "test.jsonl")
    longest = max(prompt.labels, key=len)
    generator = random.Random(f"{seed} {case.name}")
    wanted = max(case.queries, *case.batch_sizes)
    pool: list[str] = []
    for _ in range(wanted * _DRAWS_PER_PROMPT):
        text = build_prompt(prompt, generator.sample(train, case.k), generator.choice(test)[0])
        if fits(text + longest):
            pool.append(text)
        if len(pool) == wanted:
            return Workload(case, pool, list(prompt.labels))
    raise SystemExit(f"{case.title}: prompts of {case.k} examples are too long")


def _prompt(folder: Path) -> Prompt:
    if folder.name != "banking77":
        return builtin_tasks()[folder.name].prompt
    classes = (folder / "classes.txt").read_text(encoding="utf-8").split()
    return Prompt(
        instruction="Intent of the message:",
        template="{text}\nIntent: {label}",
        labels=tuple(name.replace("_", " ") for name in classes),
    )


def _rows(path: Path) -> list[tuple[str, int]]:
    with path.open(encoding="utf-8") as lines:
        return [(row["text"], row["label"]) for row in map(json.loads, lines)]
