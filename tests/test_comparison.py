"""`disticl compare`, on edited copies of the committed references."""

import json
import shutil

import pandas as pd
import pytest
from typer.testing import CliRunner

from disticl.cli import app
from disticl.runner import comparison


def compare(*arguments):
    result = CliRunner().invoke(app, ["compare", *map(str, arguments)])
    return result.exit_code, result.output


@pytest.fixture
def study(root, tmp_path, monkeypatch):
    """Copies a reference to results/, and passes its metrics through `edit`."""
    monkeypatch.chdir(tmp_path)

    def copy(name, edit=lambda table: table):
        (folder := tmp_path / "results" / name).mkdir(parents=True)
        shutil.copy(root / "results/reference" / name / "manifest.json", folder)
        table = pd.read_csv(root / "results/reference" / name / "metrics.csv", dtype=str)
        edit(table).to_csv(folder / "metrics.csv", index=False)
        return folder

    return copy


def moved(method, column, change, runs=1):
    def edit(table):
        rows = table.index[table["method"] == method][:runs]
        table.loc[rows, column] = (table.loc[rows, column].astype(float) + change).astype(str)
        return table

    return edit


def test_every_run_of_every_reference_is_compared_in_any_order(study, root):
    paths = sorted(root.glob("results/reference/*/metrics.csv"))
    assert len(paths) > 5
    for path in paths:
        code, output = compare(study(path.parent.name, lambda table: table[::-1]))
        assert code == 0, output
        assert f"in {len(pd.read_csv(path)):,} runs" in output
        assert "0 are within rounding, and 0 differ" in output


@pytest.mark.parametrize(
    ("name", "method", "column", "explained", "too_much"),
    [
        ("cpu", "uniform", "accuracy", 0.01, 0.02),  # one query of 100, and two
        ("cpu", "uniform", "examples_sent", 0.001, 0.1),
        ("cpu", "learned", "accuracy", -0.045, -0.06),
        ("cpu", "learned", "examples_sent", 4, 5),  # 15% of 30 lies between
        ("knnper", "fedavg", "bottom_decile", 0.08, 0.1),
    ],
)
def test_only_what_rounding_explains_passes(study, name, method, column, explained, too_much):
    folder = study(name, moved(method, column, explained))
    code, output = compare(name)
    assert (code, "1 are within rounding, and 0 differ" in output) == (0, True)
    shutil.rmtree(folder)
    study(name, moved(method, column, too_much))
    code, output = compare(name)
    assert (code, f"/ {method} / 0: {column} is " in output) == (1, True)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (moved("learned", "accuracy", -0.02, runs=None), "learned: the mean accuracy of 24 runs"),
        (moved("learned", "k", 1), "k is 33.0, and 32 in the reference"),
        (moved("learned", "accuracy", float("nan")), "accuracy is empty"),
        (lambda table: table.assign(precision="int8"), "precision is int8, and bf16"),
        (lambda table: table[2:], "The study lacks 2 runs of main"),
        (lambda table: table[:0], "in 0 runs"),
        (lambda table: table.drop(columns="recall"), "The study lacks the columns recall"),
    ],
)
def test_other_differences_fail(study, edit, message):
    study("cpu", edit)
    code, output = compare("cpu")
    assert (code, message in output) == (1, True), output


def test_what_the_reference_lacks_and_other_inputs_are_named(study):
    folder = study("cpu", lambda t: pd.concat([t, t[:1].assign(experiment="mine")]).assign(new=1))
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["sources"]["subj"], manifest["llms"] = "0", ["a/b@1 fp32"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    code, output = compare("cpu")
    assert code == 0
    for note in ("lacks 1 run of mine", "columns new", "other data for subj;", "not use a/b@1"):
        assert note in output


def test_from_a_wheel_it_asks_for_a_clone(study, root, tmp_path, monkeypatch):
    study("cpu")
    monkeypatch.setattr(comparison, "BUNDLE", tmp_path / "bundle")
    code, output = compare("cpu")
    assert (code, "`disticl compare cpu CLONE`" in output) == (1, True)
    for place in ("", "results/reference", "results/reference/cpu"):
        assert compare("cpu", root / place)[0] == 0


def test_a_spreadsheets_empty_rows_are_no_runs(study):
    with (study("cpu") / "metrics.csv").open("a") as file:
        file.write(",,,,\n")
    code, output = compare("cpu")
    assert (code, "in 108 runs" in output, "lacks" in output) == (0, True, False)


def test_what_cannot_be_compared_is_refused(study, root):
    assert "no finished study 'cpu'" in compare("cpu")[1]
    assert "is the reference itself" in compare(root / "results/reference/cpu")[1]
    (study("cpu") / "manifest.json").write_text('{"config": {"study": "quick"}}')
    assert "unknown reference 'quick'" in compare("cpu")[1]
    (study("retrieval") / "metrics.csv").write_text("")
    assert "damaged" in compare("retrieval")[1]
