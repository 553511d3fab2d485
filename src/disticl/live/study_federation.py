"""A federation whose settings are those of a finished study."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from disticl.data.labels import label_key
from disticl.errors import DisticlError, print_warning, unknown
from disticl.icl.methods.cascade import Cascade
from disticl.icl.methods.fitting import load_allocator
from disticl.icl.methods.method_file import MethodFile
from disticl.icl.methods.ridge import Ridge
from disticl.icl.predictor import Predictor
from disticl.icl.settings.names import METHODS, method_info, method_name
from disticl.live.answers import Answer, Thresholds
from disticl.live.federation import Federation
from disticl.live.fitting import check_allocator, open_allocator
from disticl.live.members import Classes
from disticl.live.policy import Policy, check_seed
from disticl.live.public import Public
from disticl.live.remote import RemoteSite
from disticl.live.ridge_model import RidgeModel
from disticl.live.roster import File, Lines, Roster
from disticl.live.rows import Reading, Rows
from disticl.live.saved_study import SavedCase
from disticl.live.sums import Featuriser
from disticl.llm.backends import open_llm
from disticl.llm.base import LanguageModel
from disticl.llm.prompts import Prompt
from disticl.retrieval.encoder import Encoder
from disticl.settings.llms import LLM
from disticl.settings.validation import validate
from disticl.storage import format_of

# The default is the first of these that the study has: never the winner on its test queries.
_PREFERRED = ("two_phase", "infinite", "cascade", "ridge", "joint", "moments", "learned")


class StudyFederation(Federation):
    def __init__(
        self,
        study: Path,
        clients: Sequence[File] | None,
        method: str | None,
        run: Mapping[str, str | None],
        lines: Lines,
        any_llm: bool = False,
    ) -> None:
        self.case = case = SavedCase.open(study, run, any_llm)
        self.method = self._known(
            method or next((m for m in _PREFERRED if m in case.runs), [*case.runs][-1])
        )
        task, options, count = case.task, case.options, case.facts["clients"]
        if isinstance(clients, str) or (clients and len(clients) != count):
            raise DisticlError(f"the study has {count} clients; give one for each, in its order")
        names = [os.fspath(client) for client in clients or ()]
        remote, ledger = lines.open(names)
        sites: Mapping[str, RemoteSite | Rows] = {
            name: remote.get(name) or Reading().as_in(task, Path(name)).rows(Path(name))
            for name in names
        } or case.own_sites()
        for difference in case.differences(bool(remote)):
            print_warning(f"answers can differ from the study's: it {difference}")
        prefixes = options["query_prefix"], options["passage_prefix"]
        self._encoder = Encoder.nearest_copy(
            self._pinned("encoder"), options["normalize"], prefixes
        )
        classes = Classes(case.facts["classes"], case.facts["aliases"])
        self._roster = Roster(
            sites, self._encoder, lines.timeout, ledger, None, classes, task.min_group
        )
        self._policies: dict[tuple[object, ...], Policy] = {}

    def ask_many(
        self,
        texts: Sequence[str],
        *,
        method: str | None = None,
        allocator: File | None = None,
        seed: int | None = None,
        max_distance: float | None = None,
        min_confidence: float | None = None,
        **settled: Any,
    ) -> Iterator[Answer]:
        """An `allocator`, or for ridge a model, from `fit` takes the place of the study's."""
        self._refuse(settled)
        thresholds = validate(
            Thresholds, {"max_distance": max_distance, "min_confidence": min_confidence}
        )
        key = method, allocator, seed
        if key not in self._policies:
            self._policies[key] = self._from_run(
                method, Path(allocator) if allocator else None, seed
            )
        yield from self._policies[key].answers(self._roster, texts, thresholds)

    def fit(
        self,
        texts: Sequence[str],
        path: File,
        *,
        method: str = "learned",
        seed: int | None = None,
        public: File | None = None,
        **settled: Any,
    ) -> int:
        """On today's rows of the sites. Without `texts`, an allocator learns from the proxy set."""
        self._refuse(settled)
        task, proxy = self.case.task, self.case.proxy
        if method == "ridge":  # sites compute their features in fp32
            published = (
                Public.load(Path(public)) if public else Public(template=task.numbered_template)
            )
            self._featuriser = Featuriser(self._encoder, self._feature_model, published)
        seed = self.case.facts["seed"] if seed is None else seed
        levels: dict[str, Any] = {"k": task.k, "delta": task.delta, "quant_ratio": task.quant_ratio}
        return super().fit(
            texts or (proxy.texts if proxy else []), path, method=method, seed=seed, **levels
        )

    def _refuse(self, settled: Mapping[str, Any]) -> None:
        for key, value in settled.items():
            if getattr(self.case.task, key, ...) != value:
                raise DisticlError(
                    f"`{key}` is the study's to set; change it there and run it again"
                )

    def _known(self, method: str) -> str:
        if (name := method_name(method)) not in self.case.runs:
            raise DisticlError(f"to serve this study: {unknown('method', name, self.case.runs)}")
        return name

    def _pinned(self, key: str) -> str:
        revision = self.case.facts["revisions"].get(key)
        return "@".join(filter(None, self.case.model(self.case.options[key], revision)))

    @property
    def _feature_model(self) -> str | None:
        return self._pinned("feature_model") if self.case.options["feature_model"] else None

    @cached_property
    def _llm(self) -> LanguageModel | None:
        run = next((own for own in self.case.runs.values() if own["entry"]), None)
        if not run or run["entry"].get("endpoint"):
            return open_llm(LLM(**run["entry"])) if run else None
        name, revision = self.case.model(run["entry"]["name"], run["revision"])
        return open_llm(LLM(**run["entry"] | {"name": name}), revision)

    def _from_run(self, method: str | None, refitted: Path | None, seed: int | None) -> Policy:
        case, roster = self.case, self._roster
        model = None
        if refitted and refitted.is_file() and format_of(refitted) == "ridge":
            model = RidgeModel.load(refitted)
        trained_for, trained = open_allocator(refitted) if refitted and not model else (None, None)
        method = self._known(
            method
            or trained_for
            or ("ridge" if model and self.method != "cascade" else self.method)
        )
        run, info = case.runs[method], method_info(method)
        if trained_for not in (None, method) or (model and not info.statistics):
            raise DisticlError(f"{method} cannot use {refitted}")
        files = {role: case.folder / name for role, name in run["files"].items()}
        prompt, options = Prompt(**run["prompt"]), case.options
        predictor = Predictor(
            self._llm if run["entry"] else None,
            prompt,
            options["order"],
            options["scoring"],
            options["calibrate"],
            run["vote_weight"],
            vote_if_unmatched=method != "cascade",
            vote_scale=run["vote_scale"],
        )
        words = dict(zip(map(label_key, case.facts["classes"]), prompt.labels, strict=False))
        check_seed(seed := case.facts["seed"] if seed is None else seed)
        task = case.task.model_copy(update={"budget": "k"} if info.statistics else {})
        policy = Policy(method, task, predictor, words, seed, trained, self._check_order)
        if refitted and trained:
            policy.check = partial(
                check_allocator, trained, refitted, roster.members, self._encoder, task.k
            )
        elif "allocator" in files:
            policy.fitted = load_allocator(files["allocator"])
        if info.statistics:
            policy.ridge = model or self._ridge(files["ridge"])
            policy.cascade = Cascade(run["threshold"], run["helper_weight"])
        elif info.proxy:
            roster.proxy = case.proxy
            if not case.proxy and method in METHODS:
                raise DisticlError(
                    f"{method} needs the proxy set, which `quote_data: false` left out"
                )
        if "code" in files:
            policy.code = MethodFile(files["code"])
            policy.fit_code(roster)
        return policy

    def _ridge(self, path: Path) -> RidgeModel:
        case, ridge = self.case, Ridge.load(path)
        if case.task.epsilon:
            print_warning(
                "the study's model has seeded noise, which protects nothing; make a private one "
                "with `disticl fit --study`"
            )
        public = Public(template=case.task.numbered_template)
        featuriser = Featuriser(
            self._encoder, self._feature_model, public, case.options["precision"]
        )
        return RidgeModel(replace(ridge, facts={"labels": case.facts["classes"]}), featuriser)

    def _check_order(self) -> None:
        """Allocators and prices go by position. Sites may have any name, but not each other's."""
        expected = self.case.site_names
        for member, name in zip(self._roster.members, expected, strict=False):
            if member.info and member.info.name != name and member.info.name in expected:
                raise DisticlError(
                    f"{member.name} serves {member.info.name!r} where the study has {name!r}; give "
                    f"the clients in its order: {', '.join(expected)}"
                )
