"""The loop that every worker runs: read a job, time it, reply."""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version

from .memory import peak_mib, reset_peak
from .protocol import Job, Reply

Scorer = Callable[[Job], list[list[float]]]

MODEL, THREADS = sys.argv[1], int(sys.argv[2])


def serve(package: str, load: Callable[[str], Scorer]) -> None:
    """For a scorer that runs on torch, in this process."""
    import torch

    torch.set_num_threads(THREADS)
    versions = {name: version(name) for name in (package, "torch", "transformers")}
    answer(lambda: load(MODEL), versions, os.getpid())


def answer(load: Callable[[], Scorer], versions: dict[str, str], pid: int) -> None:
    """Announce the versions in use, then answer jobs until standard input ends."""
    # Libraries print, so the replies keep standard output to themselves.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    score = load()
    print(json.dumps(versions), file=replies, flush=True)
    for line in sys.stdin:
        job = Job(**json.loads(line))
        reset_peak(pid)
        start = time.perf_counter()
        scores = score(job)
        reply = Reply(scores, time.perf_counter() - start, peak_mib(pid))
        print(json.dumps(asdict(reply)), file=replies, flush=True)
