"""The loop that every worker runs: read a job, time it, reply."""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version

import torch

from .memory import peak_mib, reset_peak
from .protocol import Job, Reply

Scorer = Callable[[Job], list[list[float]]]


def serve(package: str, load: Callable[[str], Scorer]) -> None:
    """Announce the versions in use, then answer jobs until standard input ends."""
    model, threads = sys.argv[1:]
    # Libraries print, so the replies keep standard output to themselves.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    torch.set_num_threads(int(threads))
    score = load(model)
    versions = {name: version(name) for name in (package, "torch", "transformers")}
    print(json.dumps(versions), file=replies, flush=True)

    for line in sys.stdin:
        job = Job(**json.loads(line))
        reset_peak()
        start, cpu_start = time.perf_counter(), time.process_time()
        scores = score(job)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        reply = Reply(scores, seconds, cpu_seconds, peak_mib())
        print(json.dumps(asdict(reply)), file=replies, flush=True)
