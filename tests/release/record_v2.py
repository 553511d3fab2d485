"""Record what 5025d63 stores, sends and offers. In an empty folder, with this repository in REPO:

    PYTHONPATH=CHECKOUT/src:REPO python -P -m tests.release.record_v2 CHECKOUT

The texts are the bundled example's, and the two models are those of v1.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import yaml

from disticl.runner.pipelines import plan_study
from tests.release import archives, programs, surface
from tests.release.programs import ask, command, exchange, listening

OUT = archives.HERE / "v2"
LABELS = ["account", "billing", "delivery", "hardware"]
FILES = ["north.csv", "south.csv", "east.csv"]
STUDY = {
    "study": "served",
    "datasets": ["sites"],
    "encoder": "encoder",
    "llms": ["llm", "none"],
    "methods": ["two_phase", "ridge", "cascade"],
    "feature_model": "llm",
    "vote_scale": "auto",
    "mix_size": 12,
    "seeds": [0],
    "max_queries": 8,
    "tasks": {"sites": {"client_files": FILES, "test": "sites-test.csv", "k": 4, "proxy_size": 40}},
    "experiments": ["main", "private", "worded"],
    "designs": {
        "main": {"show": ["accuracy"]},
        "private": {"methods": ["ridge"], "llms": ["none"], "epsilon": 50, "show": ["accuracy"]},
        "worded": {
            "methods": ["uniform"],
            "llms": ["llm"],
            "prompt": "auto",
            "show": ["accuracy"],
        },
    },
}
PLANNED = {
    "sums": {
        "methods": ["two_phase", "ridge", "cascade"],
        "llms": ["none", "a/b"],
        "feature_model": "a/b",
        "vote_scale": "auto",
        "shards": 2,
        "tasks": {"helpdesk": {"prompt": "auto"}},
    },
    "private": {"methods": ["ridge"], "tasks": {"helpdesk": {"epsilon": 3}}},
}
TINY, FEATURES = ["--encoder", "encoder"], ["--feature-model", "llm"]
STATISTICS, PUBLIC = ["--share", "statistics"], ["--public", "public.json"]
# For each kind of ridge model, the options that its site and its server share.
KINDS = {
    "plain": TINY,
    "plain_features": [*TINY, *FEATURES, *PUBLIC],
    "private": [*TINY, *PUBLIC],
    "private_features": [*TINY, *FEATURES, *PUBLIC],
}


def record_site(name, options, requests, first_use):
    """The state after `first_use` is kept. The exchanges are those of a restart with that state."""
    state = Path("states", name)
    arguments = ["serve", "north.csv", "--state", str(state), *options]
    with listening(*arguments) as url:
        first_use(url)
    shutil.copytree(state, ".kept")
    with listening(*arguments) as url:
        exchanges = [exchange(url, *request) for request in requests]
    shutil.rmtree(state)
    shutil.move(".kept", state)
    return {"arguments": arguments, "exchanges": exchanges}


def record_statistics(name):
    private = name.startswith("private")
    fitting = ["--method", "ridge", *KINDS[name], *["--client", "south.csv"] * (not private)]

    def fit(url):
        command("fit", "--client", url, *fitting, "--out", f"models/{name}.safetensors")

    options = [*STATISTICS, *KINDS[name], *["--epsilon", "40"] * private]
    requests = [("/info",), ("/statistics",), ("/summary",), ("/examples", {})]
    requests += [("/statistics", None, "another"), ("/ledger", {"request_ids": []})]
    return record_site(name, options, requests, fit) | {"fitting": fitting}


def record_examples():
    """The requests are v1's, so the second time each is a retry."""
    requests = [
        (one["route"], one["request"]) for one in archives.recorded("v1", "live")["exchanges"]
    ]
    options = [*TINY, "--example-quota", "6", "--distance-quota", "99", "--row-quota", "5"]
    site = record_site(
        "examples",
        options,
        [("/statistics",), *requests],
        lambda url: [exchange(url, *request) for request in requests],
    )
    command("disclosed", "north.csv", "--state", "states/examples", "--out", "disclosed.csv")
    return site


def record_answers():
    files = [part for name in FILES for part in ("--client", name)]
    command("fit", "--method", "ridge", *files, "--out", "models/hub.safetensors")
    study = ["--study", "study.yaml"]
    command("fit", "--method", "ridge", *study, "--out", "models/refitted.safetensors")
    asked = {f"model {name}": ["--model", f"models/{name}.safetensors"] for name in [*KINDS, "hub"]}
    asked["files"] = [*files, *TINY, "--k", "2", "--llm", "llm", "--mix", "0.3"]
    for llm in STUDY["llms"]:
        for method in STUDY["methods"]:
            asked[f"study {method} {llm}"] = [*study, "--llm", llm, "--method", method]
    for method in ("ridge", "cascade"):
        refitted = ["--model", "models/refitted.safetensors"]
        asked[f"study {method} refitted"] = [*asked[f"study {method} none"], *refitted]
    for experiment in ("private", "worded"):
        asked[f"study {experiment}"] = ["--study", "results/served", "--experiment", experiment]
    return {name: {"arguments": own, "answers": ask(*own)} for name, own in asked.items()}


def record_service(texts):
    arguments = ["api", "--study", "study.yaml", "--llm", "none", "--method", "cascade"]
    arguments += ["--min-confidence", "0.4"]
    requests = [("/health",), ("/health", None, "another")]
    requests += [("/classify", {"texts": own}) for own in (texts, [], [" "])]
    with listening(*arguments) as url:
        return {"arguments": arguments, "exchanges": [exchange(url, *own) for own in requests]}


def record_paths(checkout):
    studies = {path.stem: yaml.safe_load(path.read_text()) for path in checkout.glob("studies/*")}
    studies = {name: studies[name] for name in ("paper_cpu", "prompts", "ridge")} | PLANNED
    studies["ridge"]["experiments"].remove("carry_over")  # which needs local data
    del studies["ridge"]["designs"]["carry_over"]
    return {
        name: {"study": study, "paths": surface.by_rule(plan_study(study).planned)}
        for name, study in studies.items()
    }


def pack():
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    for folder in ("encoder", "llm", "results/store/benchmarks", *Path().glob("results/*/logs")):
        shutil.rmtree(folder)
    Path("results/served/report.html").unlink()
    archives.move_models(Path(), str(Path.cwd()), archives.PLACEHOLDER)
    with tarfile.open(OUT / "stored.tar.xz", "w:xz") as archive:
        for path in sorted([*Path().glob("[!.]*"), Path(".snakemake/metadata")]):
            archive.add(path, filter=anonymous)


def main(checkout):
    os.environ.update(programs.environment(Path(".home").absolute()))
    archives.unpack_models(Path())
    for name in [*(f"sites/{file}" for file in FILES), "sites-test.csv"]:
        shutil.copy(checkout / "examples/helpdesk" / name, ".")
    lines = (checkout / "examples/helpdesk/test.jsonl").read_text().splitlines()
    texts = [json.loads(line)["text"] for line in lines[5::16]]  # the cascade asks about three
    Path("queries.txt").write_text("\n".join(texts) + "\n")
    Path("study.yaml").write_text(yaml.safe_dump(STUDY))
    subprocess.run([programs.DISTICL, "run", "study.yaml"], check=True)
    labels = [part for label in LABELS for part in ("--label", label)]
    command("publish", "sites-test.csv", *labels, "--template", r"{text}\nTopic: {label}")
    Path("models").mkdir()
    sites = {name: record_statistics(name) for name in KINDS} | {"examples": record_examples()}
    facts = {"sites": sites, "answers": record_answers(), "service": record_service(texts)}
    facts |= {"paths": record_paths(checkout), "surface": surface.surface()}
    OUT.mkdir(exist_ok=True)
    for name, content in facts.items():
        (OUT / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")
    pack()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
