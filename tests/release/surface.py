"""Descriptions that are recorded from a release, and compared with today's."""

import hashlib
import inspect
from collections import defaultdict

import typer
import yaml


def studies(checkout):
    """Between them they use every rule that stores a file, and need no local data."""
    names = ("paper", "cpu", "knnper_paper")
    bundled = {name: (checkout / f"studies/{name}.yaml").read_text() for name in names}
    bundled["paper"] = bundled["paper"].replace("skip: true", "skip: false")  # as it was released
    served = {"name": "a", "endpoint": "http://127.0.0.1:1"}
    ours = {
        "methods": ["two_phase", "moments", "joint", "label_rule", "proxy_pool"],
        "llms": ["none", "a/b", served],
        "mix": True,
        "shards": 2,
        "partition_seed": "per_seed",
    }
    return {"quick": {}, "ours": ours} | {n: yaml.safe_load(text) for n, text in bundled.items()}


def by_rule(paths):
    """For each rule, the number of files and a hash of their names."""
    rules = defaultdict(list)
    for path in sorted(paths):
        rules[path.split("/")[2]].append(path)
    return {
        rule: f"{len(own)} {hashlib.sha256(' '.join(own).encode()).hexdigest()[:16]}"
        for rule, own in rules.items()
    }


def surface():
    """For each public function and command, its parameters in order."""
    import disticl
    from disticl.cli import app

    found = {}
    for kind in (disticl.Federation, disticl.KNNPer):
        for name, member in inspect.getmembers(kind):
            if name in ("__init__", "__len__", "__enter__") or not name.startswith("_"):
                listed = inspect.signature(member).parameters.values() if callable(member) else []
                found[f"{kind.__name__}.{name}"] = [
                    [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
                    for p in listed
                ]
    for name, command in typer.main.get_command(app).commands.items():
        found[f"disticl {name}"] = [
            [" ".join(p.opts), p.param_type_name, None if p.required else str(p.default)]
            for p in command.params
        ]
    return found
