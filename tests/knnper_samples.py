"""Stand-ins for kNN-Per's four data sets, laid out as `data_dir` expects them."""

import json

import numpy as np
import pytest

from disticl.knnper.settings.tasks import builtin_tasks


def pictures(count, classes, channels, seed):
    """Each class is a fixed pattern under heavy noise."""
    shape = (12, 12, channels) if channels > 1 else (12, 12)
    patterns = np.random.default_rng(0).uniform(0, 255, (classes, *shape))
    labels = np.arange(count) % classes
    noise = np.random.default_rng(seed).normal(0, 100, (count, *shape))
    return {"images": (patterns[labels] + noise).clip(0, 255).astype(np.uint8), "labels": labels}


@pytest.fixture(scope="session")
def samples(helpdesk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for name in ("femnist", "cifar10", "cifar100", "shakespeare"):
        (folder / name).mkdir(parents=True)
    writers = np.random.default_rng(0).integers(6, size=240)
    np.savez(folder / "femnist/all.npz", **pictures(240, 5, 1, 1), writer_ids=writers)
    fine = [name for group in builtin_tasks()["cifar100"].superclasses[:3] for name in group]
    for dataset, names in {"cifar10": list("abcd"), "cifar100": sorted(fine)}.items():
        for seed, (split, count) in enumerate({"train": 240, "test": 60}.items(), 1):
            arrays = pictures(count, len(names), 3, seed)
            np.savez(folder / f"{dataset}/{split}.npz", **arrays, class_names=names)
    speeches = [
        {"play": f"play {n % 2}", "speaker": f"ROLE {label // 2}", "text": text}
        for n, (text, label) in enumerate(helpdesk[::3])
    ]
    lines = "".join(json.dumps(speech) + "\n" for speech in speeches)
    (folder / "shakespeare/all.jsonl").write_text(lines)
    return folder


@pytest.fixture
def small_knnper(samples):
    """Its second candidate is the better one."""
    task = {"model": "cnn", "rounds": 30, "tuning": {"fedavg": [1e-6, 0.05]}}
    study = {"pipeline": "knnper", "data_dir": str(samples), "datasets": ["femnist"]}
    return study | {"methods": ["knn_per"], "seeds": [0], "tasks": {"femnist": task}}
