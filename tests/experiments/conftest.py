"""Tiny stand-ins for the real data sets, and studies on them."""

import contextlib
import functools
import json

import pandas as pd
import pytest

from disticl.icl.predictions import read_run
from disticl.llm.local import huggingface
from disticl.retrieval.encoder import Encoder
from disticl.runner.pipelines import plan_study
from disticl.settings.names import DEFAULT_ENCODER

COMMANDS = ["find . -name bill", "grep -r parcel", "ls -l account", "cat fan.log"]


def write(folder, **splits):
    folder.mkdir(parents=True)
    for name, rows in splits.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture(scope="session")
def workspace(root, tmp_path_factory):
    """The help desk's four topics play the classes. Amazon has two of them, and Yelp the others."""
    folder = tmp_path_factory.mktemp("experiments")
    source = {
        split: [*map(json.loads, (root / f"examples/helpdesk/{split}.jsonl").open())]
        for split in ("train", "test")
    }
    labellings = {
        "subj": lambda n, topic: topic % 2,
        "mr": lambda n, topic: topic // 2,
        "agnews": lambda n, topic: topic,
        "banking77": lambda n, topic: topic,
        "sst5": lambda n, topic: topic if n % 7 else 4,
        "yahoo": lambda n, topic: n % 10,
        "amazon": lambda n, topic: n % 5 if topic < 2 else None,
        "yelp": lambda n, topic: n % 5 if topic >= 2 else None,
    }
    for name, label in labellings.items():
        splits = {
            split: [
                {"text": row["text"], "label": label(n, row["label"])}
                for n, row in enumerate(rows)
                if label(n, row["label"]) is not None
            ]
            for split, rows in source.items()
        }
        write(folder / "data" / name, **splits)
    everything = source["train"] + source["test"]
    write(folder / "data/symptom2disease", all=everything)
    commands = [
        {"text": row["text"], "target": f"{COMMANDS[row['label']]} {n // 8}"}
        for n, row in enumerate(everything)
    ]
    write(folder / "data/nl2bash", all=commands)
    Encoder(DEFAULT_ENCODER).embed([r["text"] for r in everything], folder / "results/store/cache")
    return folder


class Results:
    def __init__(self, folder, plan):
        self.store, self.folder, self.plan = folder, folder / plan.folder, plan
        self.metrics = pd.read_csv(self.folder / "metrics.csv")
        self.predictions = pd.read_parquet(self.folder / "predictions.parquet")

    def of(self, experiment, **keys):
        rows = self.metrics
        for key, value in (keys | {"experiment": experiment}).items():
            rows = rows[rows[key] == value]
        assert len(rows)
        return rows

    def table(self, name):
        return pd.read_csv(self.folder / f"tables/{name}.csv", dtype=str, keep_default_na=False)

    def jobs(self, rule):
        return [job for job in self.plan.planned.values() if job.rule == rule]

    def answers(self, job):
        return read_run(self.store / self.plan.holders.get(job.path, job.path), job.name).columns


@pytest.fixture(scope="session")
def run_study(workspace, run_plan):
    def run(config):
        with contextlib.chdir(workspace), pytest.MonkeyPatch.context() as patch:
            once = functools.cache(huggingface.HuggingFaceLLM)
            patch.setattr(huggingface, "HuggingFaceLLM", once)
            plan = plan_study(config | {"data_dir": "data"})
            run_plan(plan)
        return Results(workspace, plan)

    return run
