"""The jobs that run one case's methods. Each is given only the settings that it uses."""

from functools import cached_property
from pathlib import Path
from typing import Any

from disticl.icl.plan.data_jobs import STAGES, DataJobs
from disticl.icl.settings.names import METHODS
from disticl.llm.prompts import after_a_space
from disticl.plan.jobs import Job, download
from disticl.settings.llms import LLM
from disticl.settings.names import NO_LLM, OracleMode


class CaseGraph(DataJobs):
    @cached_property
    def pooled_search(self) -> Job:
        return self._job("pooled_search", "", self._embedded, self._of_task("k") | self.queries)

    def summarise(self, seed: int) -> Job:
        # The vectors tell a cluster how much memory the job needs.
        inputs = {"vectors": self.embed, "clients": self.index(seed)}
        return self._job("summarise", "", inputs, self._of_task("min_group"))

    def _on_proxy(self, rule: str, seed: int, inputs: dict[str, Job], **settings: Any) -> Job:
        settings |= self._of_task("k", "proxy_size", "proxy_class") | {"seed": seed}
        everything = self._embedded | {"clients": self.index(seed)} | inputs
        return self._job(rule, f"seed{seed}", everything, settings)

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
        info = METHODS[method]
        repartitioned = self._options.partition_seed == "per_seed" and not self._task.given_clients
        varies = info.seeded or (info.clients and repartitioned)
        return seed if varies else 0

    def retrieve(self, method: str, tuning: bool = False) -> Job:
        """With `tuning`, the queries are some of each seed's proxy set."""
        info, task = METHODS[method], self._task
        seeds = sorted({s if tuning else self.run_seed(method, s) for s in self._options.seeds})
        inputs = self._embedded | {"pooled": self.pooled_search}
        settings = self._of_task("k") | {"method": method, "seeds": seeds}
        if info.clients:
            inputs["clients"] = [self.index(seed) for seed in seeds]
            settings |= self._of_task("prices", "spending_cap")
        if info.budget:
            settings["budget"] = task.total_budget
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
            settings["tuning"] = self._options.mix_size
        label = f"{method}-tuning" if tuning else method
        return self._job("retrieve", label, inputs, settings, fingerprint=info.version)

    def mixes(self, method: str, llm: LLM) -> bool:
        """Without an LLM, or without examples, there is nothing to mix."""
        return self._options.mix is not False and llm.name != NO_LLM and method != "zero_shot"

    def answers(self, method: str, llm: LLM) -> list[Job]:
        """The jobs whose outputs, together, are a run's predictions. `pools` merges them."""
        retrieved = self.retrieve(method)
        shards = self._infer(retrieved, llm)
        if not self.mixes(method, llm):
            return shards
        inputs: dict[str, Any] = {
            "dataset": self.dataset,
            "retrieved": retrieved,
            "answers": shards,
        }
        seeds = [[seed, self.run_seed(method, seed)] for seed in self._options.seeds]
        settings: dict[str, Any] = {"seeds": seeds}
        if self._options.mix is True:
            tuning = self.retrieve(method, tuning=True)
            inputs |= {"tuning": tuning, "tuning_answers": self._infer(tuning, llm)}
        else:
            settings["weight"] = self._options.mix
        return [Job(STAGES["mix"], shards[0].label, inputs, settings)]

    def _infer(self, retrieved: Job, llm: LLM) -> list[Job]:
        inputs = {"dataset": self.dataset, "retrieved": retrieved}
        if llm.name == NO_LLM:
            return [Job(STAGES["vote"], retrieved.label, inputs, {})]
        task, options = self._task, self._options
        settings: dict[str, Any] = {
            "llm": self._llm_settings(llm),
            "prompt": task.prompt.model_dump(mode="json"),
            "order": options.order,
        }
        if task.target_column:
            settings |= self._of_task("max_tokens")
        else:
            settings |= {"scoring": options.scoring, "calibrate": options.calibrate}
        label = f"{retrieved.label}-{Path(llm.name).name}"
        # Only the runs whose answers a correction changed get a new name.
        changes = {"braces": task.escapes, "space": llm.endpoint and after_a_space(task.labels)}
        corrected = [name for name, applies in changes.items() if applies] or None
        if llm.endpoint:  # never sharded, so that `concurrency` bounds the requests
            paths = self._cache | {"transport": llm.transport}
            return [Job(STAGES["infer_endpoint"], label, inputs, settings, paths, corrected)]
        inputs["model"], shards = download(llm.name, llm.revision), self._study.shards
        return [
            Job(
                STAGES["infer"],
                label,
                inputs,
                settings | {"shard": n, "shards": shards},
                self._cache,
                corrected,
            )
            for n in range(shards)
        ]
