"""Say what a study still needs, before anything is spent on it."""

import timeit
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig, AutoModel

from disticl.data.hub import model_config, model_errors
from disticl.errors import DisticlError
from disticl.icl.plan.study import Plan
from disticl.icl.preflight import check_data
from disticl.icl.workload import workload
from disticl.plan.workplan import jobs_to_run
from disticl.progress import duration
from disticl.report.formats import Cell, Table

_CPU_SHARE = 0.7  # of the matrix-product rate; measured in docs/speed.md
_GPU_RATE = 50e12  # FLOP/s; an assumption, since a login node has no GPU to time


def estimate(plan: Plan) -> Table:
    work: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(2))
    for own in workload(plan, check_data(plan)):
        work[own.rule, own.model] += own.items, own.tokens

    rate, rows = _cpu_rate(), []
    for (rule, model), (count, tokens) in work.items():
        parameters = rule != "infer_endpoint" and _parameters(model)
        times = [
            duration(2 * parameters * tokens / r) if parameters else "?" for r in (rate, _GPU_RATE)
        ]
        rows.append([Cell(t) for t in (rule, model, f"{count:,.0f}", f"{tokens:,.0f}", *times)])
    notes = [
        jobs_to_run(plan.pending()),
        f"Tokens are estimated from characters. Times assume {rate / 1e9:.0f} GFLOP/s for all of "
        f"this CPU's cores, as timed just now, and {_GPU_RATE / 1e12:.0f} TFLOP/s for a GPU.",
        "Repeated prompts, shared prefixes and the cache make a run shorter; starting a job takes "
        "a few seconds more. An endpoint, or a model that cannot be fetched, has no time.",
    ]
    header = ["Stage", "Model", "Texts or prompts", "Tokens", "This CPU", "One GPU"]
    return Table(f"Plan for {plan.study.study}", header, rows, notes, names=2)


@cache
def _parameters(model: str) -> int | None:
    """The parameters that every token passes through, counted from the model's config alone."""
    try:
        folder = model if Path(model).is_dir() else model_config(model).parent
        with model_errors(model), torch.device("meta"):
            empty = AutoModel.from_config(AutoConfig.from_pretrained(folder))
    except DisticlError:
        return None
    return int(empty.num_parameters(exclude_embeddings=True))


def _cpu_rate() -> float:
    x = torch.ones(1024, 1024)
    return _CPU_SHARE * 2 * 1024**3 / min(timeit.repeat(lambda: x @ x, number=1, repeat=10))
