"""What b4a809a offered, stored and sent still works. record.py made the files in v1/."""

import contextlib
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
import yaml
from fastapi.testclient import TestClient

from disticl import Federation
from disticl.files import FORMATS
from disticl.live import wire
from disticl.live.app import create_app
from disticl.live.ledger import LedgerFile
from disticl.live.remote import RemoteSite
from disticl.live.rows import Reading
from disticl.live.site import Site
from disticl.retrieval.encoder import Encoder
from disticl.storage import format_of, read_arrays, read_table

HERE = Path(__file__).parent
SURFACE = runpy.run_path(str(HERE / "surface.py"))
PATHS, LIVE, OFFERED = (
    json.loads((HERE / f"v1/{name}.json").read_text()) for name in ("paths", "live", "surface")
)


@pytest.fixture
def released(unpack_release, tmp_path):
    with contextlib.chdir(unpack_release(tmp_path)):
        yield tmp_path


@pytest.mark.parametrize("name", PATHS)
def test_a_study_plans_the_same_files(make_plan, root, name):
    study = SURFACE["studies"](root)[name]
    assert SURFACE["by_rule"](make_plan(**study).planned) == PATHS[name]


def test_functions_and_commands_keep_their_parameters():
    today = SURFACE["surface"]()
    for name, parameters in OFFERED.items():
        # One that was required may have become optional.
        required = {own[0] for own in parameters if own[2] is None}
        today[name] = [[*own[:2], None] if own[0] in required else own for own in today[name]]
        assert [own for own in parameters if own not in today[name]] == [], name
        in_order = [own for own in today[name] if own[1] not in ("option", "KEYWORD_ONLY")]
        before = [own for own in parameters if own[1] not in ("option", "KEYWORD_ONLY")]
        assert in_order[: len(before)] == before, name
        assert all(own in parameters or own[2] is not None for own in today[name]), name


def test_every_stored_format_opens(released):
    kinds = {"model", "section", "manifest", "cache", "ledger"}  # the other tests open these
    files = [*Path("results").rglob("*.parquet"), *Path("results").rglob("*.safetensors")]
    for path in [*files, HERE.parent / "knnper/datastore_v1.safetensors"]:
        if "cache" not in path.parts:
            kinds.add(kind := format_of(path))
            assert (read_table if path.suffix == ".parquet" else read_arrays)(path, kind)[0]
    later = {
        "answers",
        "pool",
        "run",
        "digests",
        "states",
        "ridge",
        "public",
        "serving",
    }  # than b4a809a
    assert kinds == FORMATS.keys() - later


@pytest.mark.parametrize("study", ["icl", "knnper"])
def test_a_finished_study_repeats_nothing_even_without_its_cache(released, study):
    def stored():
        found = Path("results/store").rglob("*")
        return {path: path.stat().st_mtime_ns for path in found if path.is_file()}

    shutil.rmtree("results/store/cache")
    results = Path("results", study)
    (details,) = results.glob("*.parquet")
    before, metrics, rows = (
        stored(),
        pd.read_csv(results / "metrics.csv"),
        pd.read_parquet(details),
    )
    subprocess.run([Path(sys.executable).with_name("disticl"), "run", f"{study}.yaml"], check=True)
    assert "fingerprint" in (results / "manifest.json").read_text()  # so the tables are today's
    today = pd.read_csv(results / "metrics.csv")
    pd.testing.assert_frame_equal(today[metrics.columns], metrics)
    assert [*today.columns[len(metrics.columns) :]] == ["macro_f1"] * (study == "icl")
    pd.testing.assert_frame_equal(pd.read_parquet(details), rows)
    assert stored().items() >= before.items()
    # The tables of coverage and of the sites gather examples of their own, and prompt no LLM.
    assert all("retrieve" in str(path) for path in stored().keys() - before.keys())


def test_todays_jobs_give_the_released_results_from_the_released_cache(
    released, make_plan, run_plan, capsys
):
    before = pd.read_parquet("results/icl/predictions.parquet")
    for rule in ("retrieve", "infer", "vote", "mix"):
        shutil.rmtree(f"results/store/{rule}")
    run_plan(make_plan(**yaml.safe_load(Path("icl.yaml").read_text())))
    assert ", 0 of them new" in capsys.readouterr().err
    pd.testing.assert_frame_equal(pd.read_parquet("results/icl/predictions.parquet"), before)


def test_an_allocator_gives_the_same_answer(released):
    with Federation(["north.csv", "south.csv"], encoder="encoder", llm="llm", mix=0.3) as both:
        answer = both.ask(LIVE["text"], k=4, allocator="joint.safetensors")
    assert answer.probabilities == pytest.approx(LIVE["probabilities"], abs=1e-4)


def alike(ours, theirs):
    """Equal but for rounding, and for keys that an older reader ignores."""
    if isinstance(theirs, dict):
        return all(key == "axes" or alike(ours[key], value) for key, value in theirs.items())
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(alike, ours, theirs))
    return ours == (pytest.approx(theirs, abs=1e-3) if isinstance(theirs, float) else theirs)


@pytest.mark.parametrize("ledger", ["state/ledger.sqlite", "new.sqlite"])
def test_a_site_answers_a_released_server(released, ledger):
    """With the released ledger every request is a retry, which must not be billed again."""
    site = Site(Reading().rows(Path("north.csv")), Encoder("encoder"), Path("state"))
    quota = wire.Bill(examples=6, distances=99)
    http = TestClient(create_app(site, ["token"], LedgerFile(Path(ledger)), quota))
    for exchange in LIVE["exchanges"]:
        body, headers = exchange["request"], {"Authorization": "Bearer token"}
        reply = http.request(
            "POST" if body else "GET", exchange["route"], json=body, headers=headers
        )
        assert reply.status_code == exchange["status"]
        assert alike(reply.json(), exchange["reply"]), exchange["route"]


def test_a_server_asks_a_released_site(tmp_path):
    recorded = {own["route"]: own for own in LIVE["exchanges"] if own["status"] == 200}

    def replay(request):
        exchange = recorded[request.url.path]
        sent = json.loads(request.content) if request.content else None
        ids = ("request_id", "request_ids")
        assert (sent or {}).keys() >= (exchange["request"] or {}).keys()
        assert all(sent[k] == v for k, v in (exchange["request"] or {}).items() if k not in ids)
        return httpx.Response(200, stream=httpx.ByteStream(json.dumps(exchange["reply"]).encode()))

    site = RemoteSite("http://127.0.0.1:1", "token", LedgerFile(tmp_path / "ledger"), 1, None)
    site._http = httpx.MockTransport(replay)
    assert site.greet().labels == recorded["/info"]["reply"]["labels"]
    assert site.published.size == 70
    queries = wire.decode_vectors(recorded["/examples"]["request"]["queries"], 2)
    for kind in ("distances", "examples"):
        found = site.search(kind, queries, np.array([2, 3]))
        assert found.model_dump() == recorded[f"/{kind}"]["reply"]
    assert site.audit() == (wire.Bill(examples=5, distances=5),) * 2
