"""The jobs that gather one case's examples. Each is given only the settings that it uses."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from disticl.icl.plan.data_jobs import STAGES, DataJobs
from disticl.icl.plan.method_source import read_source
from disticl.icl.settings.names import is_method_file, method_info, method_name
from disticl.llm.names import NO_LLM
from disticl.llm.settings import LLM
from disticl.study.plan.jobs import Job, download
from disticl.study.settings.names import OracleMode


class MethodJobs(DataJobs):
    """Adds the jobs that prepare the methods and run them."""

    @cached_property
    def pooled_search(self) -> Job:
        settings = self._of_task("k") | self._queries | self._retriever
        return self._job("pooled_search", "", self._embedded, settings)

    @property
    def _retriever(self) -> dict[str, Any]:
        """The setting for a job that searches, unless it is the scripts' default."""
        return {} if self._task.retriever == "dense" else self._of_task("retriever")

    def summarise(self, seed: int) -> Job:
        # The vectors tell a cluster how much memory the job needs.
        inputs = {"vectors": self.embed, "clients": self.index(seed)}
        return self._job("summarise", "", inputs, self._of_task("min_group"))

    def _on_proxy(self, rule: str, seed: int, inputs: dict[str, Job], **settings: Any) -> Job:
        """Make a job that puts a seed's proxy set to the clients."""
        settings.update(self._of_task("k", "proxy_size", "proxy_class"), seed=seed)
        inputs = {**self._embedded, "clients": self.index(seed), **inputs}
        return self._job(rule, f"seed{seed}", inputs, settings)

    def oracle_budgets(self, seed: int, mode: OracleMode) -> Job:
        return self._on_proxy("oracle_budgets", seed, {}, mode=mode)

    def allocator(self, method: str, seed: int) -> Job:
        if method == "joint":
            return self._on_proxy("train_joint", seed, {"summaries": self.summarise(seed)})
        settings = self._of_task("k", "delta", "quant_ratio") | {"seed": seed}
        inputs = {"oracle": self.oracle_budgets(seed, self._options.oracle)}
        return self._job("train_allocator", f"seed{seed}", inputs, settings)

    def run_seed(self, method: str, seed: int) -> int:
        """The seed whose run stands for this one. It is 0 where the seed makes no difference."""
        info = method_info(method)
        repartitioned = self._options.partition_seed == "per_seed" and not self._task.given_clients
        noisy = info.statistics and self._task.epsilon
        varies = info.seeded or noisy or (info.clients and repartitioned)
        return seed if varies else 0

    def _run_seeds(self, method: str) -> list[int]:
        """The seeds with which the method has to run."""
        return sorted({self.run_seed(method, seed) for seed in self._options.seeds})

    def retrieve(
        self,
        method: str,
        tuning: int = 0,
        whole: bool = False,
        seeds: list[int] | None = None,
        budget: int | None = None,
    ) -> Job:
        """Gather the queries' examples with a method. `seeds` and `budget` replace the case's.

        With `tuning`, the queries are that many texts of each seed's proxy set. They take up half
        of it at most, unless `whole` allows all.
        """
        info, task = method_info(method), self._task
        if seeds is None and tuning:
            seeds = sorted(self._options.seeds)
        elif seeds is None:
            seeds = self._run_seeds(method)
        label = method_name(method)
        inputs = self._embedded | {"pooled": self.pooled_search}
        settings: dict[str, Any] = {"method": label, "k": task.k, "seeds": seeds}
        settings.update(self._retriever)
        if info.clients:
            inputs["clients"] = [self.index(seed) for seed in seeds]
            settings |= self._of_task("prices", "spending_cap")
        if info.budget:
            settings["budget"] = budget or task.total_budget
        if info.proxy or tuning:
            settings |= self._of_task("proxy_size", "proxy_class")
        if info.pool:
            inputs["pools"] = [self.oracle_budgets(seed, "examples") for seed in seeds]
        if info.summaries:
            inputs["summaries"] = [self.summarise(seed) for seed in seeds]
        if info.allocator:
            inputs["allocators"] = [self.allocator(method, seed) for seed in seeds]
        if method == "learned":
            settings |= self._of_task("buffer")
        if tuning:
            settings.update(tuning=tuning, whole=whole)
            label += "-tuning"
        job = self._job("retrieve", label, inputs, settings, fingerprint=info.version)
        if is_method_file(method):
            job = self._with_file(job, method)
        # Social Learning chooses at random, and zero-shot has nothing to choose from.
        if task.reranker and method not in ("social_learning", "zero_shot"):
            job = self._with_reranker(job, task.reranker, budget or task.total_budget)
        return job

    def _with_file(self, job: Job, method: str) -> Job:
        """Add what a method file is given to its `retrieve` job."""
        source = read_source(method)
        encoding = dict(self.embed.settings)
        del encoding["all_queries"]
        settings = {
            "options": self._options.options_of(method),
            "answers": source.answers,
            "words": list(self._task.labels),
            "encoding": encoding,
        }
        return replace(
            job,
            inputs={**job.inputs, "encoder_pin": self.embed.inputs["model"]},
            settings={**job.settings, **settings},
            paths={"code": source.path, "fingerprint": source.fingerprint, **self._cache},
            fingerprint=source.fingerprint,
        )

    def _with_reranker(self, job: Job, reranker: str, budget: int) -> Job:
        """Turn a `retrieve` job into one that has the reranker, and so far no LLM."""
        return replace(
            job,
            stage=STAGES["run_method"],
            inputs={**job.inputs, "reranker_pin": download(reranker)},
            settings={**job.settings, "reranker": reranker, "budget": budget, "llm": {}},
            paths={**job.paths, **self._cache},
        )

    def retrieve_for_proxy(self, llm: LLM) -> Job:
        """Find the pooled top k of proxy texts: of all for the vote, of `mix_size` for an LLM."""
        size = self._task.proxy_size if llm.name == NO_LLM else self._options.mix_size
        return self.retrieve("two_phase", size, whole=True, budget=self._task.k)

    @cached_property
    def retrieve_for_sites(self) -> Job:
        inputs = self._embedded | {"queries": self.embed_as_queries}
        settings = self._of_task("k", "prices", "spending_cap")
        settings["max_queries"] = self._options.max_queries
        return self._job("retrieve_for_sites", "sites", inputs, settings)

    def ridge(self, seed: int) -> Job:
        """Fit the shared model. The seed chooses the partition, and with ε also the noise."""
        task = self._task
        inputs = self._ridge_inputs | {"clients": self.index(seed)}
        if not task.epsilon:
            return self._job("train_ridge", "", inputs, self._of_task("kind", "min_group"))
        settings = self._of_task("kind", "epsilon", "privacy_delta", "steps") | {"seed": seed}
        return self._job("train_ridge", f"seed{seed}", inputs, settings)

    @cached_property
    def personalise(self) -> Job:
        """Make and score each site's own model."""
        inputs = self._ridge_inputs | {"tokens": self.tokens, "ridge": self.ridge(0)}
        inputs["dataset"] = self._load(self.case.dataset, self._task, test_sites=True)
        return self._job("personalise", "", inputs, {})

    @property
    def _ridge_inputs(self) -> dict[str, Any]:
        """The inputs from which a job makes ridge's features."""
        inputs: dict[str, Any] = {"dataset": self.dataset, "vectors": self.embed_as_queries}
        if self.features:
            inputs["states"] = self.features
        if self._task.kind == "rich":
            inputs["tokens"] = self.tokens
        return inputs
