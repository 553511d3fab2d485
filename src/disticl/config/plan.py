"""Everything that a study will run and write, worked out from its settings alone."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from disticl.config.experiments import expand
from disticl.config.graph import CaseGraph
from disticl.config.jobs import Job
from disticl.config.names import NO_LLM, PAPER_TASKS
from disticl.config.sources import Source, locate
from disticl.config.study import LLM, Study
from disticl.config.validation import validate
from disticl.errors import DisticlError, unknown

TABLE_SUFFIXES = ("md", "csv", "tex")
FIGURE_SUFFIXES = ("png", "pdf")


class Plan:
    """`runs` has a record for each row of metrics.csv, which names the files behind it."""

    def __init__(self, config: Mapping[str, Any], examples: Path) -> None:
        self.study = validate(Study, config)
        self.folder = f"results/{self.study.study}"
        self.jobs: dict[str, Job] = {}
        self.runs: list[dict[str, Any]] = []
        self.skipped: list[dict[str, Any]] = []  # the runs that `skip_llms` leaves out
        self.graphs: list[CaseGraph] = []
        cases = expand(self.study)
        fingerprint = cache(Source.fingerprint)
        for case in cases:
            source = locate(case.dataset, case.task, self.study.data_dir, examples)
            largest_proxy = max(
                other.task.proxy_size
                for other in cases
                if (other.experiment, other.dataset) == (case.experiment, case.dataset)
            )
            graph = CaseGraph(self.study, case, source, fingerprint(source), largest_proxy)
            self.graphs.append(graph)
            for llm in case.options.llms:
                for method in case.options.methods:
                    if (llm.name, method) != (NO_LLM, "zero_shot"):
                        self._add_runs(graph, llm, method)
        llms = dict.fromkeys(llm.name for case in cases for llm in case.options.llms)
        for name in self.study.skip_llms:
            if name not in llms:
                raise DisticlError(f"skip_llms: {unknown('LLM', name, llms)}")
        if not self.runs:
            raise DisticlError("skip_llms leaves nothing to run")

    def _add_runs(self, graph: CaseGraph, llm: LLM, method: str) -> None:
        case, shards = graph.case, graph.infer(method, llm)
        skip = llm.name in self.study.skip_llms
        for job in [] if skip else shards:
            self._add_job(job)
        retrieved = graph.retrieve(method).path
        records = self.skipped if skip else self.runs
        records += [
            {
                "experiment": case.experiment,
                "setting": case.setting,
                "dataset": case.dataset,
                "llm": llm.label,
                "method": method,
                "seed": seed,
                "k": case.task.k,
                "partition_seed": graph.partition_seed(seed),
                "order": case.options.order,
                "encoder": case.options.encoder,
                "run_seed": graph.run_seed(method, seed),
                "retrieved": retrieved,
                "predictions": [job.path for job in shards],
            }
            for seed in case.options.seeds
        ]

    def _add_job(self, job: Job) -> None:
        if job.path not in self.jobs:
            for parent in job.parents:
                self._add_job(parent)
            self.jobs[job.path] = job

    def paths(self, *rules: str) -> list[str]:
        return [path for path, job in self.jobs.items() if job.rule in rules]

    def pending(self) -> list[Job]:
        return [job for path, job in self.jobs.items() if not Path(path).exists()]

    @property
    def titles(self) -> dict[str, str]:
        return {g.case.dataset: g.case.task.title or g.case.dataset for g in self.graphs}

    @property
    def tables(self) -> list[str]:
        names = [f"{e}_{kind}" for e in self.study.experiments for kind in ("accuracy", "cost")]
        if any(run["experiment"] == "main" and run["dataset"] in PAPER_TASKS for run in self.runs):
            names.append("main_paper")
        return [f"{self.folder}/tables/{n}.{suffix}" for n in names for suffix in TABLE_SUFFIXES]

    @property
    def figures(self) -> list[str]:
        return [
            f"{self.folder}/figures/{experiment}_{kind}.{suffix}"
            for experiment in dict.fromkeys(run["experiment"] for run in self.runs)
            for kind in ("accuracy", "cost")
            for suffix in FIGURE_SUFFIXES
        ]

    @property
    def resolved(self) -> dict[str, Any]:
        """The settings with every default filled in, and each case's task in full."""
        cases = [
            {
                "experiment": graph.case.experiment,
                "setting": graph.case.setting,
                "dataset": graph.case.dataset,
                "source": graph.load.stamp,
                "task": graph.case.task.model_dump(mode="json"),
            }
            for graph in self.graphs
        ]
        return {"config": self.study.model_dump(mode="json"), "cases": cases}
