"""The jobs that gather one case's examples. Each is given only the settings that it uses."""

from functools import cached_property
from typing import Any

from disticl.icl.plan.data_jobs import DataJobs
from disticl.icl.settings.names import METHODS
from disticl.plan.jobs import Job
from disticl.settings.names import OracleMode


class MethodJobs(DataJobs):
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
        noisy = info.statistics and self._task.epsilon
        varies = info.seeded or noisy or (info.clients and repartitioned)
        return seed if varies else 0

    def retrieve(self, method: str, tuning: int = 0, **changes: Any) -> Job:
        """With `tuning`, the queries are that many of each seed's proxy set."""
        info, task = METHODS[method], self._task
        seeds = sorted({s if tuning else self.run_seed(method, s) for s in self._options.seeds})
        seeds = changes.pop("seeds", seeds)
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
            settings["tuning"] = tuning
        label = f"{method}-tuning" if tuning else method
        return self._job("retrieve", label, inputs, settings | changes, fingerprint=info.version)

    def ridge(self, seed: int) -> Job:
        task = self._task
        inputs = self._featured | {"clients": self.index(seed)}
        if not task.epsilon:
            return self._job("train_ridge", "", inputs, self._of_task("min_group"))
        settings = self._of_task("epsilon", "privacy_delta", "proxy_size", "proxy_class")
        return self._job("train_ridge", f"seed{seed}", inputs, settings | {"seed": seed})

    @property
    def _featured(self) -> dict[str, Any]:
        return self._embedded | ({"states": self.features} if self.features else {})
