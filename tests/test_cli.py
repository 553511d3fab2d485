import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from disticl.cli import app


@pytest.fixture
def disticl(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, arguments)


def test_starting_imports_nothing_heavy():
    heavy = "{'numpy', 'pydantic', 'snakemake', 'torch'}"
    code = f"import sys, disticl.cli; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_version(disticl):
    assert disticl("--version").output.startswith("disticl 0.")


def test_the_plan_counts_prompts_and_writes_nothing(disticl, tmp_path):
    output = disticl("run", "--plan", "--config", "max_queries=10", "shards=2").output
    (row,) = [line for line in output.splitlines() if line.startswith("| infer")]
    _, _, _, prompts, tokens, *_ = (cell.strip() for cell in row.split("|"))
    # Three methods ignore the seed, four use all three, and Singleton has two clients.
    assert int(prompts) == 10 * (3 + 4 * 3 + 2)
    assert 50 < int(tokens.replace(",", "")) / int(prompts) < 100
    assert "2 infer" in output
    assert not list(tmp_path.iterdir())


def test_the_study_can_follow_plan(disticl, tmp_path):
    (tmp_path / "my study.yaml").write_text("study: mine\nmethods: [lerned]\n")
    result = disticl("run", "--plan", "my study.yaml")
    assert result.exit_code == 1
    assert result.output.splitlines()[-1].startswith("Error: unknown method 'lerned'")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file, and unknown bundled study 'my.yaml'"),
        ("seeds: [0\nk: 1", "my.yaml, line 2: not valid YAML"),
        ("- 1", "expected settings"),
    ],
)
def test_a_bad_study_file(disticl, tmp_path, content, message):
    if content:
        (tmp_path / "my.yaml").write_text(content)
    result = disticl("run", "my.yaml")
    assert (result.exit_code, result.output.count("\n")) == (1, 1)
    assert message in result.output


def test_a_study_after_other_options_is_not_taken_for_a_target(disticl):
    result = disticl("run", "--dry-run", "my.yaml")
    assert result.exit_code == 1
    assert "name the study first: disticl run my.yaml" in result.output


def test_the_conda_environments_differ_only_in_faiss_and_follow_the_constraints(root):
    cpu, gpu = (
        set(yaml.safe_load((root / f"envs/{name}.yaml").read_text())["dependencies"][-1]["pip"])
        for name in ("cpu", "gpu")
    )
    assert cpu <= set((root / "constraints.txt").read_text().splitlines())
    assert [pin.split("==")[0] for pin in [*cpu - gpu, *gpu - cpu]] == ["faiss-cpu", "faiss-gpu"]
