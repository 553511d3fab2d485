"""The package as someone gets it who never sees the repository."""

import os
import subprocess
import venv

import pytest

pytestmark = pytest.mark.wheel


def call(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(environment):
    (package,) = environment.glob("lib/*/site-packages/disticl")
    files = [path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    return {path.relative_to(package): path.read_bytes() for path in files}


def test_a_wheel_and_a_git_url_each_give_table_1(root, tmp_path):
    environment, pip = tmp_path / "environment", tmp_path / "environment/bin/pip"
    venv.create(environment, with_pip=True)
    call(pip, "wheel", "--no-deps", root, cwd=tmp_path)
    for number, source in enumerate([*tmp_path.glob("disticl-*.whl"), f"git+{root.as_uri()}"]):
        call(pip, "uninstall", "--yes", "disticl", cwd=tmp_path)
        call(pip, "install", "--no-compile", "-c", root / "constraints.txt", source, cwd=tmp_path)
        before, folder = installed(environment), tmp_path / f"empty {number}"
        folder.mkdir()
        small = ["methods=[uniform]", "max_queries=8"]
        output = call(environment / "bin/disticl", "run", "--config", *small, cwd=folder)
        table = (folder / "results/quick/tables/main_accuracy.md").read_text()
        assert "Table 1" in table
        assert "| Uniform-budget |" in table
        assert table in output
        assert {path.name for path in folder.iterdir()} == {"results", ".snakemake"}
        assert installed(environment) == before
        bundle = {str(path) for path in before}
        assert {"bundle/studies/paper.yaml", "bundle/profiles/slurm/config.yaml"} <= bundle
        assert {"knnper/settings/tasks.yaml", "bundle/studies/knnper.yaml"} <= bundle
    assert number == 1
