import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml


@dataclass
class Workflow:
    """Runs the real Snakefile in a folder of its own."""

    root: Path
    folder: Path

    def command(self, config, *options):
        (self.folder / "study.yaml").write_text(yaml.safe_dump(config))
        snakemake = [sys.executable, "-m", "snakemake", "--snakefile", self.root / "Snakefile"]
        return [*snakemake, *options, "--configfile", "study.yaml"]

    def run(self, config, *options, cores=2, succeeds=True, env=None):
        done = subprocess.run(
            self.command(config, "--cores", str(cores), *options),
            cwd=self.folder,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        assert (done.returncode == 0) == succeeds, done.stdout
        return done.stdout

    def pending(self, config, *targets, env=None):
        """How many jobs of each rule a run would start."""
        output = self.run(config, "--dry-run", *targets, env=env)
        rules = re.findall(r"^(?:local)?rule (\w+):", output, re.MULTILINE)
        return {rule: rules.count(rule) for rule in rules}


@pytest.fixture(scope="session")
def new_workflow(root, tmp_path_factory):
    return lambda: Workflow(root, tmp_path_factory.mktemp("workflow"))
