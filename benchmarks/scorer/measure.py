"""Measure one model: warm up, try batch sizes, then time the scorers in turns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack

from .cases import FEW, Workload
from .flops import WorkCounter
from .machine import product_rates
from .process import LLAMA_CPP, LM_EVAL, OPENICL, OURS, OURS_INT8, PEERS, Worker, start_worker
from .results import OURS_BY_PERPLEXITY, Result, Run
from .trial import run_trial
from .workers.protocol import Job


def measure(
    run: Run, model: str, counter: WorkCounter, workloads: Sequence[Workload], rounds: int
) -> Iterator[None]:
    """Add to `run`, yielding after each round so that the caller can save it."""
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(start_worker(name, model, run.threads))
            for name in (OURS, OURS_INT8, *PEERS, *[LLAMA_CPP] * counter.is_llama)
        }
        shortest = min(workloads, key=lambda workload: len(workload.prompts[0]))
        for name, worker in workers.items():
            worker.run(Job(shortest.prompts[:1], shortest.labels[:2], batch_size=1))
            run.versions[name] = worker.versions
        for name, rate in product_rates(run.threads).items():
            run.rates[name] = max(rate, run.rates.get(name, 0))

        for workload in workloads:
            result = _prepare(model, counter, workload, workers)
            run.results.append(result)
            turns = _turns(result, workload, workers)
            result.rounds = {name: [] for name, _, _ in turns}
            for number in range(rounds):
                first = number % len(turns)  # so that no scorer always goes first
                for name, worker, job in turns[first:] + turns[:first]:
                    result.rounds[name].append(worker.run(job))
                times = ", ".join(f"{name} {result.times(name)[-1]:.3f}" for name in result.rounds)
                print(f"  round {number + 1}, seconds per query: {times}", flush=True)
                yield


def _prepare(
    model: str, counter: WorkCounter, workload: Workload, workers: Mapping[str, Worker]
) -> Result:
    print(f"{model}, {workload.case.title}", flush=True)
    work = counter.count(workload.prompts, workload.labels)
    trials = {}
    for peer in PEERS:
        trials[peer] = run_trial(peer, workers[peer], workload, work.labels_differ_in_length)
        print(f"  {peer}, seconds per sequence by batch size: {trials[peer]}", flush=True)
    return Result(model, workload.case, len(workload.labels), work, trials)


def _turns(
    result: Result, workload: Workload, workers: Mapping[str, Worker]
) -> list[tuple[str, Worker, Job]]:
    prompts, labels, few = workload.prompts, workload.labels, workload.prompts[:FEW]
    jobs = {
        OURS: Job(prompts, labels),
        LM_EVAL: Job(prompts, labels, result.trials[LM_EVAL].best),
        OURS_INT8: Job(prompts, labels),
        LLAMA_CPP: Job(prompts, labels),
        OURS_BY_PERPLEXITY: Job(few, labels, rule="perplexity"),
        OPENICL: Job(few, labels, result.trials[OPENICL].best),
    }
    if LLAMA_CPP not in workers or result.work.labels_differ_in_length:
        del jobs[LLAMA_CPP]
    return [(name, workers.get(name, workers[OURS]), job) for name, job in jobs.items()]
