"""Time a live federation without an LLM: four `disticl serve` processes on this machine."""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from disticl import Federation
from disticl.data.loading import load_dataset
from disticl.data.partitions import by_classes
from disticl.data.sources import Source
from disticl.report.manifest import describe_hardware

SITES, CALLERS = 4, 32


def _start(stack: ExitStack, path: Path, token: str) -> subprocess.Popen[str]:
    command = [str(Path(sys.executable).with_name("disticl")), "serve", str(path), "--port", "0"]
    # Sites that share a machine should not each claim all of its cores.
    env = os.environ | {"DISTICL_TOKEN": token, "OMP_NUM_THREADS": "1"}
    site = stack.enter_context(
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env)
    )
    stack.callback(site.terminate)
    return site


def _measure(federation: Federation, queries: list[str]) -> None:
    def timed(text: str) -> tuple[float, bool]:
        start = time.perf_counter()
        failed = bool(federation.ask(text).unreachable)
        return 1000 * (time.perf_counter() - start), failed

    federation.ask("Warm up")
    alone, _ = zip(*map(timed, queries[:200]), strict=True)
    print(
        f"One query: median {np.median(alone):.1f} ms, 95% under {np.quantile(alone, 0.95):.1f} ms"
    )

    start = time.perf_counter()
    answers = list(federation.ask_many(queries[200:1200]))
    print(f"In batches: {len(answers) / (time.perf_counter() - start):.0f} queries a second")

    start = time.perf_counter()
    with ThreadPoolExecutor(CALLERS) as pool:
        _, failures = zip(*pool.map(timed, queries[1200:1520]), strict=True)
    rate = len(failures) / (time.perf_counter() - start)
    print(
        f"{CALLERS} callers: {sum(failures)} errors in {len(failures)} queries, {rate:.0f} a second"
    )

    ledgers = [sides for sides in federation.ledgers().values() if sides]
    agreeing = sum(sides["server"] == sides["site"] for sides in ledgers)
    billed = sum(sides["site"]["examples"] for sides in ledgers)
    print(f"Ledgers: {agreeing} of {SITES} agree; {billed:,} examples billed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=2000, help="of Subj, shared among the sites")
    options = parser.parse_args()
    train, test = (str(options.data_dir / f"subj/{split}.jsonl") for split in ("train", "test"))
    data = load_dataset(Source(train=train, test=test), max_train=options.rows)
    owners = by_classes(data.train_labels, SITES, 1, seed=0)
    queries = np.random.default_rng(0).permutation(data.texts[data.n_train :]).tolist()
    with ExitStack() as stack:
        folder, token = (
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
            secrets.token_hex(),
        )
        sites = []
        for number in range(SITES):
            rows = [
                json.dumps({"text": data.texts[row], "label": int(data.labels[row])})
                for row in np.flatnonzero(owners == number)
            ]
            (folder / f"{number}.jsonl").write_text("\n".join(rows))
            sites.append(_start(stack, folder / f"{number}.jsonl", token))
        urls = [site.stdout.readline().split()[-1] for site in sites if site.stdout]
        print(f"{describe_hardware()}; {SITES} sites, {data.n_train:,} rows, two_phase, k = 8")
        tokens = dict.fromkeys(urls, token)
        with Federation(urls, tokens=tokens, ledger=folder / "ledger.sqlite") as federation:
            _measure(federation, queries)


if __name__ == "__main__":
    main()
