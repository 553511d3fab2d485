"""The server of a live federation: the library's public face."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from disticl.data.columns import TextColumn
from disticl.data.labels import label_key
from disticl.errors import DisticlError, unknown
from disticl.icl.methods.method_file import MethodFile
from disticl.icl.methods.ridge import Ridge
from disticl.icl.predictor import Predictor
from disticl.icl.settings.experiments import check_method
from disticl.icl.settings.names import METHODS, is_method_file, method_info
from disticl.icl.settings.tasks import Task
from disticl.live.answers import Answer, Thresholds
from disticl.live.fitting import check_allocator, check_target, fit_allocator, open_allocator
from disticl.live.policy import Policy, check_seed, check_texts
from disticl.live.public import Public
from disticl.live.ridge_model import RidgeModel
from disticl.live.roster import File, Lines, Roster
from disticl.live.rows import Reading
from disticl.live.sums import Featuriser
from disticl.llm.backends import open_llm
from disticl.llm.base import LanguageModel
from disticl.llm.prompts import Prompt
from disticl.retrieval.encoder import Encoder
from disticl.settings.llms import LLM
from disticl.settings.names import DEFAULT_ENCODER, NO_LLM, Order, Scoring
from disticl.settings.study import Options
from disticl.settings.validation import validate


class Federation:
    """Answers texts from the examples of `clients`, each a file or the URL of `disticl serve`.

    Without `llm` the examples vote. Threads may share one federation. docs/sites.md has the rest.
    """

    def __init__(
        self,
        clients: Sequence[File],
        *,
        llm: str | Mapping[str, Any] | None = None,
        mix: float = 0.0,
        calibrate: bool = False,
        encoder: str = DEFAULT_ENCODER,
        instruction: str = "",
        template: str = Prompt().template,
        proxy: File | None = None,
        tokens: Mapping[str, str] | None = None,
        timeout: float = 10.0,
        ca_file: File | None = None,
        ledger: File | None = None,
        order: Order = "nearest_last",
        scoring: Scoring = "likelihood",
        text_column: TextColumn = None,
        label_column: str | None = None,
        encoding: str | None = None,
        header: bool = True,
        separator: str = "\n",
        label_words: Mapping[str, str] | None = None,
        vote_scale: float = 1.0,
        feature_model: str | None = None,
        public: File | None = None,
        model: File | None = None,
        normalize: bool = False,
        query_prefix: str = "",
        passage_prefix: str = "",
    ) -> None:
        if isinstance(clients, str) or not (clients or model):
            raise DisticlError("give a list of clients, each of them once")
        if isinstance(mix, bool) or not 0 <= mix <= 1:
            raise DisticlError("mix is the vote's weight, from 0 to 1; a study can choose it")
        if (mix or calibrate) and llm in (None, NO_LLM):
            raise DisticlError("mixing and calibration need an LLM")
        wording = {"instruction": instruction, "template": template, "separator": separator}
        prompt = validate(Task, wording | {"text_column": text_column}).wording
        words = dict(label_words or {})
        if not all(word.strip() for word in words.values()):
            raise DisticlError("a label's word may not be empty")
        self._words = {label_key(label): word for label, word in words.items()}
        validate(Options, {"order": order, "scoring": scoring, "vote_scale": vote_scale})
        if isinstance(vote_scale, str):
            raise DisticlError("vote_scale is a number; a study can choose it")
        if model and (feature_model or public):
            raise DisticlError("a saved model names its own feature model and cue")
        self._saved = RidgeModel.load(Path(model)) if model else None
        self._fitted: RidgeModel | None = None
        self._method_files: dict[tuple[object, ...], Policy] = {}
        names = [os.fspath(client) for client in clients]
        remote, kept = Lines(tokens, timeout, ca_file, ledger).open(names)
        if self._saved and not names:
            embedder = self._saved.featuriser.encoder
        else:
            embedder = Encoder.nearest_copy(encoder, normalize, (query_prefix, passage_prefix))
        self._featuriser = Featuriser(
            embedder, feature_model, Public.load(Path(public) if public else None)
        )
        read = Reading(text_column, label_column, encoding, header).rows
        sites = {name: remote.get(name) or read(Path(name)) for name in names}
        self._roster = Roster(sites, embedder, timeout, kept, read(Path(proxy)) if proxy else None)
        self._predictor = Predictor(
            _load_llm(llm),
            prompt,
            order,
            scoring,
            calibrate,
            mix,
            vote_if_unmatched=True,
            vote_scale=vote_scale,
        )

    @staticmethod
    def from_study(
        study: File,
        clients: Sequence[File] | None = None,
        *,
        method: str | None = None,
        llm: str | None = None,
        dataset: str | None = None,
        setting: str | None = None,
        experiment: str | None = None,
        tokens: Mapping[str, str] | None = None,
        timeout: float = 10.0,
        ca_file: File | None = None,
        ledger: File | None = None,
    ) -> "Federation":
        """One that answers as a finished study did. `study` is its YAML file or its results folder.

        `clients` take the place of the study's files, in order. The next five arguments choose
        among its runs.
        """
        from disticl.live.study_federation import StudyFederation  # which is built on this class

        run = {"experiment": experiment, "dataset": dataset, "setting": setting, "llm": llm}
        return StudyFederation(
            Path(study), clients, method, run, Lines(tokens, timeout, ca_file, ledger)
        )

    def ask(self, text: str, **options: Any) -> Answer:
        """Answer one text. The options are those of `ask_many`."""
        (answer,) = self.ask_many([text], **options)
        return answer

    def ask_many(
        self,
        texts: Sequence[str],
        *,
        k: int = 8,
        method: str | None = None,
        allocator: File | None = None,
        buffer: int = 0,
        budget: int | str = "k",
        prices: Sequence[float] = (),
        spending_cap: float | None = None,
        seed: int = 0,
        max_distance: float | None = None,
        min_confidence: float | None = None,
    ) -> Iterator[Answer]:
        """Yield the texts' answers, batch by batch, so a late failure loses none that was paid for.

        The method is by default the allocator's, `ridge` with a saved model, or else `two_phase`.
        A site that fails is named in the answers, which the other sites supply.
        """
        check_texts(texts)
        limits = {"budget": budget, "prices": prices, "spending_cap": spending_cap}
        task = validate(Task, {"k": k, "buffer": buffer} | limits)
        thresholds = validate(
            Thresholds, {"max_distance": max_distance, "min_confidence": min_confidence}
        )
        yield from self._policy(task, method, allocator, seed).answers(
            self._roster, texts, thresholds
        )

    def fit(
        self,
        texts: Sequence[str],
        path: File,
        *,
        k: int = 8,
        method: str = "learned",
        delta: int = 2,
        quant_ratio: float = 0.5,
        seed: int = 0,
    ) -> int:
        """Train an allocator for `learned` or `joint` on texts like the queries to come.

        The sites send only distances, and their number is returned. For `ridge` they send only
        statistics, `texts` are not used, and the file is for the argument `model`.
        """
        check_texts(texts)
        task = validate(Task, {"k": k, "delta": delta, "quant_ratio": quant_ratio})
        check_seed(seed)
        trained = [*(name for name, info in METHODS.items() if info.allocator), "ridge"]
        if method not in trained:
            raise DisticlError(unknown("method to train for", method, trained))
        if method == "ridge":
            check_target(Path(path), "a ridge model", Ridge.load)
            self._fit_ridge().ridge.save(Path(path))
            return 0
        network, members = self._roster.connect(), self._roster.members
        fit_allocator(network, members, self._roster.encoder, texts, Path(path), task, method, seed)
        return network.ledger.distances

    def ledgers(self) -> dict[str, dict[str, dict[str, int]] | None]:
        """For each URL, the `server`'s totals and the `site`'s, or None if it is down."""
        return {member.name: None for member in self._roster.remote} | {
            member.name: {"server": ours.model_dump(), "site": theirs.model_dump()}
            for member, (ours, theirs) in self._roster.audit().items()
        }

    def privacy_spent(self) -> dict[str, dict[str, float]]:
        """For each private site that answers: its `releases`, and their `epsilon` and `delta`."""
        accounts = self._roster.accounts()
        return {name: own.privacy.model_dump() for name, own in accounts.items() if own.privacy}

    def close(self) -> None:
        self._roster.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _policy(self, task: Task, method: str | None, allocator: File | None, seed: int) -> Policy:
        trained_for, trained = open_allocator(Path(allocator)) if allocator else (None, None)
        method = method or trained_for or ("ridge" if self._saved else "two_phase")
        self._check_method(method, trained_for)
        check_seed(seed)
        roster, policy = (
            self._roster,
            Policy(method, task, self._predictor, self._words, seed, trained),
        )
        if method == "ridge":
            policy.ridge = self._fitted = self._saved or self._fitted or self._fit_ridge()
        if allocator and trained:
            facts = Path(allocator), roster.members, roster.encoder, task.k
            policy.check = partial(check_allocator, trained, *facts)
        key = method, seed, task.model_dump_json()
        if is_method_file(method) and key not in self._method_files:
            policy.code = MethodFile(Path(method).expanduser())
            policy.fit_code(roster)
            self._method_files[key] = policy
        return self._method_files.get(key, policy)

    def _fit_ridge(self) -> RidgeModel:
        roster = self._roster
        return RidgeModel.fit(
            roster.connect(), roster.members, roster.classes.names, self._featuriser
        )

    def _check_method(self, method: str, trained_for: str | None) -> None:
        check_method(method)
        info = method_info(method)
        if info.pool:
            raise DisticlError(f"{method} would keep the sites' examples; it is for studies only")
        if method == "cascade":
            raise DisticlError("cascade is tuned on a labelled proxy set, so it needs --study")
        if info.allocator and not trained_for:
            raise DisticlError(f"{method} needs an allocator; train one with `disticl fit`")
        if trained_for not in (None, method):
            raise DisticlError(
                f"{method} cannot use this allocator; choose the method `{trained_for}`"
            )
        if info.proxy and not (self._roster.proxy or is_method_file(method)):
            raise DisticlError(f"{method} needs a proxy file of the server's own examples")
        if not (info.clients or info.proxy or self._predictor.llm):
            raise DisticlError(f"{method} needs an LLM")


def roster_of(federation: Federation) -> Roster:
    """For the commands, which need more of a federation than is public."""
    return federation._roster


def _load_llm(llm: str | Mapping[str, Any] | None) -> LanguageModel | None:
    if llm is None or llm == NO_LLM:
        return None
    return open_llm(validate(LLM, {"name": llm} if isinstance(llm, str) else llm, "llm"))
