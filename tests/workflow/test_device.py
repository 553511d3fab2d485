import os
import subprocess
import sys
import warnings

import pytest
import torch

from disticl.errors import DisticlError
from disticl.icl.estimate import estimate
from disticl.runner.device import claim


@pytest.fixture
def old_driver(monkeypatch):
    """What a CUDA build of torch does on such a machine."""

    def is_available():
        warnings.warn(
            "CUDA initialization: The NVIDIA driver on your system is too old", stacklevel=1
        )
        return False

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")


@pytest.mark.parametrize(
    ("device", "rule", "resources"),
    [("cuda", "embed", {}), ("auto", "infer", {"gpu": 1}), ("auto", "train", {"gres": "gpu:a:1"})],
)
def test_a_job_that_needs_a_gpu_names_an_old_driver(old_driver, device, rule, resources):
    with pytest.raises(DisticlError, match=r"driver.* is too old .* CUDA 13\.0"):
        claim(device, rule, resources)


@pytest.mark.parametrize(
    ("device", "rule", "gpu", "visible"),
    [("auto", "infer", 0, "0"), ("cuda", "index", 0, "0"), ("cpu", "infer", 1, "")],
)
def test_other_jobs_go_on(old_driver, device, rule, gpu, visible):
    claim(device, rule, {"gpu": gpu})
    assert os.environ["CUDA_VISIBLE_DEVICES"] == visible


def test_the_plans_time_on_a_gpu_follows_the_precision(make_plan, monkeypatch):
    monkeypatch.setattr("disticl.icl.estimate.duration", str)
    llms = [{"name": "EleutherAI/gpt-neo-125m", "precision": p} for p in ("fp32", "tf32", "int8")]
    rows = estimate(make_plan(llms=llms)).rows
    times = {row[-1].text: row[-2].text for row in rows if row[0].text == "infer"}
    assert float(times["fp32"]) / float(times["tf32"]) == pytest.approx(8)
    assert times["int8"] == "?"


def test_training_an_allocator_does_not_load_faiss_beside_torch(root):
    code = "import sys, train_allocator; print({'torch', 'faiss'} & sys.modules.keys())"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=root / "workflow/scripts")
    assert loaded.strip() == b"{'torch'}"
