"""A study measures what a real consortium gets."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from disticl import DisticlError, Federation
from disticl.runner.pipelines import plan_study
from tests.consortium.conftest import SITES

FILES = [f"{site}.csv" for site in SITES]


def answers(model, texts):
    with Federation([], model=model) as federation:
        return list(federation.ask_many(texts))


def test_a_study_gives_the_consortiums_shared_model_and_each_sites_own(team, root, run_plan):
    tests = pd.read_csv(root / "examples/helpdesk/sites-test.csv")
    tests["site"] = np.resize(["North", "south", ""], len(tests))
    tests.to_csv("test.csv", index=False)
    rows = pd.read_csv("south.csv")
    rows.replace({"billing": "invoice", "delivery": "post"}).to_csv("south.csv", index=False)
    renaming = {"invoice": "billing", "post": "delivery"}
    task = {"client_files": FILES, "test": "test.csv", "proxy_size": 20, "min_group": 30}
    task |= {"aggregation": "secure", "label_map": {"south": renaming}}
    study = {"datasets": ["a"], "methods": ["two_phase", "ridge", "cascade"], "llms": ["none"]}
    study |= {"encoder": str(team.encoder), "seeds": [0], "tasks": {"a": task}}
    Path("study.yaml").write_text(yaml.safe_dump(study))
    run_plan(plan_study(study))

    assert team.run("invite", "folder", "--study", "study.yaml", "--unprotected").exit_code == 0
    team.accepts = ["--unprotected"]
    reported = team.finish(*(f"--map={old}={new}" for old, new in renaming.items()))
    predicted = pd.read_parquet("results/quick/predictions.parquet").query("method == 'ridge'")
    texts = tests["text"][predicted["query"]].tolist()
    for model in ("shared.safetensors", *Path("results/quick/serving").glob("ridge-*")):
        found = [[*answer.probabilities.values()] for answer in answers(model, texts)]
        np.testing.assert_allclose(found, np.stack(predicted["probabilities"]), atol=1e-4)

    table = pd.read_csv("results/quick/tables/main_sites_values.csv", index_col="Site")
    north = tests[tests["site"] == "North"]
    right = np.equal(
        [answer.label for answer in answers("north.safetensors", [*north["text"]])], north["label"]
    )
    assert table.loc["north", ["Rows scored", "Own model"]].tolist() == pytest.approx(
        [40, 100 * right.mean()]
    )
    # No test row names East, so its rows are left out in turn, as `join` does it.
    east = table.loc["east", ["Alone model", "Shared model", "Own model"]]
    assert east.tolist() == pytest.approx(
        [100 * share for share in reported["east"]["accuracy"].values()]
    )
    assert json.loads(team.run("ask", "Hi", "--study", "study.yaml", "--json").stdout)["examples"]


def test_the_noise_and_min_group_apply_once_to_many_clients(team, run_plan):
    task = {"partition": "iid", "clients": 30, "proxy_size": 5}
    settings = {"plain": {"features": "plain"}, "private": {"epsilon": 50}}
    design = {"methods": ["ridge"], "settings": settings, "show": ["accuracy"]}
    run_plan(
        plan_study(
            {
                "llms": ["none"],
                "seeds": [0],
                "tasks": {"helpdesk": task},
                "designs": {"main": design},
            }
        )
    )
    runs = pd.read_csv("results/quick/metrics.csv", index_col="setting")
    assert runs["withheld"].tolist() == [0, 0]
    assert runs["accuracy"].min() > 0.75


def test_a_studys_steps_reach_its_private_fit(team, run_plan):
    task = {"partition": "iid", "clients": 3, "proxy_size": 5, "epsilon": 50}
    design = {"methods": ["ridge"], "sweep": {"steps": [1, 6]}, "show": ["accuracy"]}
    study = {"llms": ["none"], "seeds": [0], "tasks": {"helpdesk": task}}
    run_plan(plan_study(study | {"designs": {"main": design}}))
    sent = pd.read_csv("results/quick/metrics.csv", index_col="setting")["setup_bytes"]
    assert sent["steps=1"] < sent["steps=6"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], (1, 2)), (["--epsilon", "2"], (2, 6)), (["--experiment", "main"], (3, 6))],
)
def test_an_invitation_has_the_protection_that_the_study_measured(team, flags, expected):
    private = {"methods": ["ridge"], "epsilon": 1, "steps": 2}
    study = {"datasets": ["a"], "llms": ["none"], "encoder": str(team.encoder)}
    study |= {"tasks": {"a": {"client_files": FILES}}, "experiments": ["main", "private"]}
    Path("study.yaml").write_text(yaml.safe_dump(study | {"designs": {"private": private}}))
    assert team.run("invite", "folder", "--study", "study.yaml", *flags).exit_code == 0
    terms = team.exchange.terms
    assert (terms.epsilon, terms.steps) == expected


def test_a_map_for_no_site_is_refused(team, run_plan):
    task = {"client_files": FILES, "label_map": {"nort": {"a": "b"}}}
    with pytest.raises(DisticlError, match="label_map: unknown site 'nort'"):
        run_plan(plan_study({"datasets": ["a"], "llms": ["none"], "tasks": {"a": task}}))
