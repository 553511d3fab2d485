"""Today's site takes over a release's state, and each side understands the other's messages."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest

from disticl import Federation
from tests.release.archives import recorded
from tests.release.comparing import assert_alike, dates
from tests.release.programs import ask, command, exchange, listening, replaying

FIRST, SITES = recorded("v1", "live")["exchanges"], recorded("v2", "sites")
STATISTICS = [name for name in SITES if name != "examples"]
METHOD = """
def gather(context, queries):
    assert list(context.sizes) == [70]
    context.distances(queries, [[2], [3]])
    return context.fetch(queries, [[2], [3]])
"""


def repeat(url, exchanges, tolerance=1e-4):
    """Sends the recorded requests, and gives each route's successful reply."""
    replies = {}
    for one in exchanges:
        today = exchange(url, one["route"], one["request"], one.get("token", "token"))
        assert_alike(today, one, tolerance, one["route"])
        replies |= {one["route"]: today["reply"]} if today["status"] == 200 else {}
    return replies


def successes(exchanges):
    return {one["route"]: one for one in exchanges if one["status"] == 200}


@pytest.mark.parametrize("ledger", ["released", "new"])
def test_a_site_answers_a_server_of_the_first_release(enter, ledger):
    """With the released ledger every request is a retry, which must not be billed again."""
    enter("v1")
    if ledger == "new":
        Path("state/ledger.sqlite").unlink()
    before = dates("state/vectors")
    options = ["--encoder", "encoder", "--example-quota", "6", "--distance-quota", "99"]
    options += ["--max-examples", str(2**62), "--max-distances", str(2**62)]  # it had no limits
    with listening("serve", "north.csv", "--state", "state", *options) as url:
        repeat(url, FIRST, 1e-3)
    assert dates("state/vectors") == before


@pytest.mark.parametrize("name", SITES)
def test_a_site_goes_on_from_a_released_state(enter, name):
    """What it has published it sends again to the bit, and a private site draws no new noise."""
    enter("v2")
    released, caches = SITES[name], [f"states/{name}/{kind}" for kind in ("vectors", "states")]
    before = dates(*caches)
    with listening(*released["arguments"]) as url:
        replies = repeat(url, released["exchanges"])
        with Federation([url], encoder="encoder") as federation:
            spent = federation.privacy_spent()
    route = "/summary" if name == "examples" else "/statistics"
    assert replies[route].items() >= successes(released["exchanges"])[route]["reply"].items()
    assert (url in spent) == name.startswith("private")
    assert all(own.items() >= {"releases": 1, "epsilon": 40}.items() for own in spent.values())
    assert before
    assert dates(*caches) == before


def test_a_new_site_computes_the_released_sums(enter):
    enter("v2")
    shutil.rmtree("states")
    with listening(*SITES["plain_features"]["arguments"]) as url:
        repeat(url, SITES["plain_features"]["exchanges"][:2], 1e-3)


def test_a_released_ledger_names_the_same_rows(enter):
    enter("v2")
    command("disclosed", "north.csv", "--state", "states/examples", "--out", "today.csv")
    released = pd.read_csv("disclosed.csv")
    assert len(released) == 5
    pd.testing.assert_frame_equal(pd.read_csv("today.csv")[released.columns], released)


@pytest.mark.parametrize("release", ["v1", "v2"])
def test_a_server_asks_a_released_site_for_examples(enter, helpdesk, release):
    enter(release)
    released = successes(FIRST if release == "v1" else SITES["examples"]["exchanges"])
    Path("method.py").write_text(METHOD)
    with (
        replaying(released.values()) as (url, requests),
        Federation([url], encoder="encoder") as federation,
    ):
        answers = [*federation.ask_many([text for text, _ in helpdesk[:2]], method="method.py")]
        bill = {"examples": 5, "distances": 5}
        assert federation.ledgers()[url] == {"server": bill, "site": bill}
    assert requests["/ledger"].keys() >= released["/ledger"]["request"].keys()
    for route in ("/distances", "/examples"):
        sent = requests[route]
        assert_alike(sent, released[route]["request"] | {"request_id": sent["request_id"]})
    reply = released["/examples"]["reply"]
    assert [*answers[0].probabilities] == released["/info"]["reply"]["labels"]
    for key in ("distance", "label", "text"):
        found = [[asdict(example)[key] for example in answer.examples] for answer in answers]
        assert found == reply[f"{key}s"]


@pytest.mark.parametrize("name", STATISTICS)
def test_a_server_fits_the_released_model_from_a_released_site(enter, name):
    enter("v2")
    with replaying(SITES[name]["exchanges"]) as (url, _):
        command("fit", "--client", url, *SITES[name]["fitting"], "--out", "today.safetensors")
        shown = json.loads(command("ledger", "--client", url, "--encoder", "encoder", "--json"))
    assert ("privacy" in shown[url]) == name.startswith("private")
    released = recorded("v2", "answers")[f"model {name}"]["answers"]
    assert_alike(ask("--model", "today.safetensors"), released)
