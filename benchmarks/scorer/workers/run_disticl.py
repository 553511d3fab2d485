"""Our scorer, with no score cache."""

from typing import cast

from disticl.config.names import Rule
from disticl.llm.huggingface import HuggingFaceLLM

from .protocol import Job
from .serve import Scorer, serve


def load(model: str) -> Scorer:
    llm = HuggingFaceLLM(model, precision="fp32")

    def score(job: Job) -> list[list[float]]:
        rows: list[list[float]] = llm.score(job.prompts, job.labels, cast(Rule, job.rule)).tolist()
        return rows

    return score


if __name__ == "__main__":
    serve("disticl", load)
