"""The jobs that one case needs. Each is given only the settings that it uses."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from disticl.config.experiments import Case
from disticl.config.jobs import Job
from disticl.config.names import METHODS, NO_LLM
from disticl.config.sources import Source, visible_files
from disticl.config.study import LLM, Study


class CaseGraph:
    def __init__(
        self, study: Study, case: Case, source: Source, fingerprint: str, largest_proxy: int
    ) -> None:
        self.case = case
        self._study, self._task, self._options = study, case.task, case.options
        self._source, self._fingerprint = source, fingerprint
        self._queries = {"largest_proxy": largest_proxy, "max_queries": case.options.max_queries}

    def _job(self, rule: str, label: str, inputs: Any, settings: Any, **more: Any) -> Job:
        return Job(
            rule, "-".join(filter(None, [self.case.dataset, label])), inputs, settings, **more
        )

    def _of_task(self, *keys: str) -> dict[str, Any]:
        return {key: getattr(self._task, key) for key in keys}

    @cached_property
    def load(self) -> Job:
        task, options = self._task, self._options
        settings = self._of_task("text_column", "label_column") | {
            "n_classes": len(task.labels) or None,
            # Only the user's own files can spell labels out; elsewhere they are numbers.
            "words": list(task.file_labels or task.labels) if task.own_files else [],
            "max_train": options.max_train,
            "max_words": options.max_words,
        }
        if not task.own_files:
            settings["label_column"] = task.label_column or "label"
        elif not task.test:
            settings |= self._of_task("test_share")
        settings |= {k: v for k, v in self._of_task("client_column", "max_test").items() if v}
        places = {"source": asdict(self._source)}
        # The same files may be one `train` file or one client's.
        stamp = self._fingerprint + "-by-file" * bool(task.client_files)
        return self._job("load", "", {}, settings, places=places, stamp=stamp)

    @cached_property
    def embed(self) -> Job:
        encoder = self._options.encoder
        return self._job(
            "embed",
            Path(encoder).name,
            {"dataset": self.load, "model": _download(encoder)},
            {"encoder": encoder, "normalize": self._options.normalize},
            places={"cache_dir": self._study.cache_dir},
        )

    def partition_seed(self, seed: int) -> int:
        chosen = self._options.partition_seed
        return seed if chosen == "per_seed" else chosen

    def partition(self, seed: int) -> Job:
        if self._task.given_clients:
            return self._job("partition", "given", {"dataset": self.load}, {"partition": "given"})
        own = {"classes": ["classes_per_client"], "dirichlet": ["dirichlet_alpha"], "iid": []}
        kind = self._task.partition
        settings = self._of_task("partition", "clients", *own[kind])
        settings["seed"] = self.partition_seed(seed)
        return self._job("partition", kind, {"dataset": self.load}, settings)

    def index(self, seed: int) -> Job:
        partition = self.partition(seed)
        inputs = {"dataset": self.load, "vectors": self.embed, "partition": partition}
        return self._job("index", partition.settings["partition"], inputs, {})

    @cached_property
    def pooled_search(self) -> Job:
        inputs = {"dataset": self.load, "vectors": self.embed}
        return self._job("pooled_search", "", inputs, self._of_task("k") | self._queries)

    def oracle_budgets(self, seed: int) -> Job:
        inputs = {"dataset": self.load, "vectors": self.embed, "clients": self.index(seed)}
        settings = self._of_task("k", "proxy_size") | {"seed": seed, "mode": self._options.oracle}
        return self._job("oracle_budgets", f"seed{seed}", inputs, settings)

    def train_allocator(self, seed: int) -> Job:
        settings = self._of_task("k", "delta", "quant_ratio") | {"seed": seed}
        inputs = {"oracle": self.oracle_budgets(seed)}
        return self._job("train_allocator", f"seed{seed}", inputs, settings)

    def run_seed(self, method: str, seed: int) -> int:
        """The seed whose run stands for this one. It is 0 where the seed makes no difference."""
        info = METHODS[method]
        dealt_anew = self._options.partition_seed == "per_seed" and not self._task.given_clients
        varies = info.seeded or (info.clients and dealt_anew)
        return seed if varies else 0

    def retrieve(self, method: str) -> Job:
        info = METHODS[method]
        seeds = sorted({self.run_seed(method, seed) for seed in self._options.seeds})
        inputs: dict[str, Job | list[Job]] = {
            "dataset": self.load,
            "vectors": self.embed,
            "pooled": self.pooled_search,
        }
        settings = self._of_task("k") | {"method": method, "seeds": seeds}
        if info.clients:
            inputs["clients"] = [self.index(seed) for seed in seeds]
        if info.proxy:
            settings |= self._of_task("proxy_size")
        if info.allocator:
            inputs["allocators"] = [self.train_allocator(seed) for seed in seeds]
            settings |= self._of_task("buffer")
        return self._job("retrieve", method, inputs, settings, stamp=info.version)

    def infer(self, method: str, llm: LLM) -> list[Job]:
        inputs = {"dataset": self.load, "retrieved": self.retrieve(method)}
        if llm.name == NO_LLM:
            return [self._job("vote", method, inputs, {})]
        inputs["model"] = _download(llm.name, llm.revision)
        settings = {
            "llm": llm.name,
            "precision": llm.precision or self._options.precision,
            "chat": llm.chat,
            "prompt": self._task.prompt.model_dump(mode="json"),
            "order": self._options.order,
            "scoring": self._options.scoring,
            "shards": self._study.shards,
        }
        label, places = f"{method}-{Path(llm.name).name}", {"cache_dir": self._study.cache_dir}
        return [
            self._job("infer", label, inputs, settings | {"shard": shard}, places=places)
            for shard in range(self._study.shards)
        ]


def _download(name: str, revision: str | None = None) -> Job:
    # A model in a folder is known by its files' sizes and dates: hashing would slow every start.
    files = visible_files(Path(name)) if Path(name).is_dir() else []
    stamp = [(path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    label = Path(name).name.lstrip(".-") or "model"
    return Job("download_model", label, {}, {"name": name, "revision": revision}, stamp=stamp)
