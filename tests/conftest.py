import functools
import json
import os
from pathlib import Path

import pytest

from tests.release import archives

# The test models are tiny: more threads only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Snakemake gives `infer` every core. Its idle threads would spin on those that other tests need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# Hundreds of processes import the library, and would each compile it.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
pytest.register_assert_rewrite("tests.release.comparing", "tests.release.programs")

ROOT = Path(__file__).parents[1]

pytest_plugins = ["tests.llama_server", "tests.in_process", "tests.knnper_samples"]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def helpdesk():
    lines = (ROOT / "examples/helpdesk/train.jsonl").read_text(encoding="utf-8").splitlines()
    return [(row["text"], row["label"]) for row in map(json.loads, lines)]


@pytest.fixture
def make_plan():
    from disticl.runner.pipelines import plan_study

    return lambda **config: plan_study(config)


@pytest.fixture(scope="session")
def unpack_release():
    """Fills a folder with what b4a809a stored, and with the two tiny models that it used."""
    return functools.partial(archives.unpack, "v1")
