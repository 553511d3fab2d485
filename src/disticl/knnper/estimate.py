"""Say how much training a kNN-Per study still needs."""

import timeit
from collections import Counter
from functools import partial

from disticl.knnper.learner import Learner
from disticl.knnper.models import build
from disticl.knnper.preflight import check_splits
from disticl.knnper.rounds import turns_of
from disticl.knnper.settings.names import FEWEST_LOCAL_ROUNDS, FINETUNING_ROUNDS, METHODS
from disticl.plan.workplan import WorkPlan, jobs_to_run
from disticl.progress import duration
from disticl.report.formats import Cell, Table


def estimate(plan: WorkPlan) -> Table:
    pending = plan.pending()
    training = [job for job in pending if job.rule == "train"]
    splits = {parent.path: parent for job in training for parent in job.parents}
    partitioned = check_splits(splits.values())
    pace: dict[tuple[str, str], float] = {}
    runs, seen = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for job in training:
        own, (examples, split) = job.settings, partitioned[str(job.input_paths["split"])]
        key = plan.jobs[str(job.input_paths["examples"])].label, own["model"]
        members = len(split.members)
        visits = own["rounds"] / turns_of(members, own["clients_per_round"])
        alone = {"local": max(visits, FEWEST_LOCAL_ROUNDS), "fedavg_plus": FINETUNING_ROUNDS}
        epochs = (
            alone.get(own["method"], visits) * own["local_epochs"] * METHODS[own["method"]].work
        )
        runs[key] += len(own["candidates"])
        seen[key] += round(len(own["candidates"]) * epochs * sum(map(len, split.train[:members])))
        if key not in pace:
            learner = Learner(build(own["model"], examples, 0), examples)
            rows = max(split.train, key=len)[: own["batch_size"]]
            step = partial(learner.gradient, learner.initial.to(learner.device), rows)
            pace[key] = min(timeit.repeat(step, number=1, repeat=5)) / len(rows)
    table = [
        [*map(Cell, key), Cell(str(runs[key])), Cell(f"{n:,}"), Cell(duration(n * pace[key]))]
        for key, n in seen.items()
    ]
    notes = [
        jobs_to_run(pending),
        "Times are for one job after another on this machine, from a batch timed just now. Small "
        "clients' short batches and starting each job make a run longer; more cores, shorter.",
    ]
    header = ["Data set", "Model", "Trainings", "Images or windows seen", "Time"]
    return Table(f"Plan for {plan.study.study}", header, table, notes, names=2)
