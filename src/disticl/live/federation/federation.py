"""The server of a live federation: the library's public face."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from disticl.base.errors import DisticlError, unknown
from disticl.base.outputs import check_output
from disticl.base.validation import validate
from disticl.icl.predictor import Predictor
from disticl.icl.settings.names import method_info
from disticl.icl.settings.tasks import Task
from disticl.live.federation.deployment import ANY_METHOD, Deployment, File, Run, read_clients
from disticl.live.federation.engine import Engine
from disticl.live.federation.fitting import fit_allocator
from disticl.live.federation.from_study import SavedCase, deployment_of
from disticl.live.federation.sites import Connections, Sites
from disticl.llm.names import NO_LLM, Order, Scoring
from disticl.llm.prompts import Prompt
from disticl.llm.settings import LLM
from disticl.model.answers import Answer, Thresholds, check_texts
from disticl.model.defaults import DEFAULT_ENCODER
from disticl.model.features import FeatureSpec
from disticl.model.model_file import TextModel
from disticl.study.settings.study import Options
from disticl.tables.columns import TextColumn
from disticl.tables.labels import label_key
from disticl.tables.rows import Reading

_TRAINED = ("learned", "joint", "ridge")


class Federation:
    """Answers texts from the examples of `clients`, each a file or the URL of `disticl serve`.

    Without `llm` the examples vote. With `model`, that file answers and needs no clients. Threads
    may share one federation. docs/sites.md has the rest.
    """

    def __init__(
        self,
        clients: Sequence[File] = (),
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
        plain_http: bool = False,
        order: Order = "nearest_last",
        scoring: Scoring = "likelihood",
        text_column: TextColumn = None,
        label_column: str | None = None,
        encoding: str | None = None,
        header: bool = True,
        header_rows: int | None = None,
        separator: str = "\n",
        label_words: Mapping[str, str] | None = None,
        vote_scale: float = 1.0,
        feature_model: str | None = None,
        model: File | None = None,
        normalize: bool = False,
        query_prefix: str = "",
        passage_prefix: str = "",
    ) -> None:
        if not (clients or model):
            raise DisticlError("give a list of clients, or a model")
        if model and feature_model:
            raise DisticlError("a saved model names its own feature model")
        if isinstance(mix, bool) or not 0 <= mix <= 1:
            raise DisticlError("mix is the vote's weight, from 0 to 1; a study can choose it")
        if isinstance(vote_scale, str):
            raise DisticlError("vote_scale is a number; a study can choose it")
        validate(Options, {"order": order, "scoring": scoring, "vote_scale": vote_scale})
        entry = _llm_entry(llm)
        if not entry and (mix or calibrate):
            raise DisticlError("mixing and calibration need an LLM")
        wording = {
            "instruction": instruction,
            "template": template,
            "separator": separator,
            "text_column": text_column,
        }
        predictor = Predictor(
            None,
            validate(Task, wording).wording,
            order=order,
            scoring=scoring,
            calibrate=calibrate,
            vote_weight=mix,
            vote_if_unmatched=True,
            vote_scale=vote_scale,
        )
        saved = TextModel.load(Path(model)) if model else None
        if saved and not (clients or saved.encoder_file) and encoder != DEFAULT_ENCODER:
            saved = replace(saved, features=replace(saved.features, encoder=encoder))
        run = Run(predictor, _words_by_key(label_words or {}), entry, model=saved)
        prefixes = (query_prefix, passage_prefix)
        features = FeatureSpec(encoder, normalize, prefixes, feature_model, kind="rich")
        reading = Reading(text_column, label_column, encoding, header, header_rows=header_rows)
        deployment = Deployment(
            clients=read_clients(clients or (), reading.rows),
            features=saved.features if saved and not clients else features,
            runs={ANY_METHOD: run},
            method="ridge" if saved else "two_phase",
            proxy=reading.rows(Path(proxy)) if proxy else None,
        )
        self._engine = Engine(deployment, Connections(tokens, timeout, ca_file, ledger, plain_http))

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
        plain_http: bool = False,
    ) -> "Federation":
        """Return a federation that answers as a finished study did.

        `study` is its YAML file or its results folder. `clients` take the place of its files, in
        order. The next five arguments choose among its runs.
        """
        run = {"experiment": experiment, "dataset": dataset, "setting": setting, "llm": llm}
        deployment = deployment_of(SavedCase.open(Path(study), run), clients, method)
        return deploy(deployment, Connections(tokens, timeout, ca_file, ledger, plain_http))

    def ask(self, text: str, **options: Any) -> Answer:
        """Answer one text. The options are those of `ask_many`."""
        (answer,) = self.ask_many([text], **options)
        return answer

    def ask_many(
        self,
        texts: Sequence[str],
        *,
        k: int | None = None,
        method: str | None = None,
        allocator: File | None = None,
        buffer: int | None = None,
        budget: int | str | None = None,
        prices: Sequence[float] | None = None,
        spending_cap: float | None = None,
        seed: int | None = None,
        max_distance: float | None = None,
        min_confidence: float | None = None,
    ) -> Iterator[Answer]:
        """Yield the texts' answers, batch by batch, so a late failure loses none that was paid for.

        The method is by default the allocator's, `ridge` with a saved model, or else `two_phase`.
        Another option that is None is the study's, or else has the default of `disticl ask`.
        A site that fails is named in the answers, which the other sites supply.
        """
        check_texts(texts)
        deployment = self._engine.deployment
        task = deployment.task_with(
            k=k, buffer=buffer, budget=budget, prices=prices, spending_cap=spending_cap
        )
        thresholds = validate(
            Thresholds, {"max_distance": max_distance, "min_confidence": min_confidence}
        )
        if allocator:
            deployment = deployment.with_fitted(Path(allocator), method)
        method = method or deployment.method
        run = deployment.complete_run(method)
        if method_info(method).statistics or not method_info(method).clients:
            thresholds.refuse_distance(method)
        for answer in self._engine.answers(method, run, task, self._seed(seed), texts):
            yield thresholds.apply(answer)

    def fit(
        self,
        texts: Sequence[str],
        path: File,
        *,
        k: int | None = None,
        method: str = "learned",
        delta: int | None = None,
        quant_ratio: float | None = None,
        seed: int | None = None,
    ) -> int:
        """Train an allocator for `learned` or `joint` on texts like the queries to come.

        The sites send only distances, and their number is returned. Without `texts`, a study's
        federation learns from its proxy set. The method `ridge` instead fits the pooled model to
        the clients' files, without `texts`, and writes a file for the argument `model`.
        """
        check_texts(texts)
        deployment = self._engine.deployment
        seed = self._seed(seed)
        task = deployment.task_with(k=k, delta=delta, quant_ratio=quant_ratio)
        if method not in _TRAINED:
            raise DisticlError(unknown("method to train for", method, _TRAINED))
        if method == "ridge":
            if task.epsilon:
                raise DisticlError(
                    "the study has an epsilon, and a pooled model would not be private; `disticl "
                    "invite --study` starts a consortium whose model is"
                )
            check_output(Path(path), "a shared ridge model", _is_shared_model)
            self._engine.fit_model().save(Path(path))
            return 0
        if not texts and deployment.task and deployment.proxy:
            texts = deployment.proxy.texts
        return fit_allocator(self._engine.sites, texts, Path(path), task, method, seed)

    def ledgers(self) -> dict[str, dict[str, dict[str, int]] | None]:
        """Return for each URL the `server`'s totals and the `site`'s, or None if it is down."""
        return {
            url: {"server": audit["server"], "site": audit["site"]} if audit else None
            for url, audit in self._engine.sites.audit().items()
        }

    def close(self) -> None:
        self._engine.sites.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _seed(self, seed: int | None) -> int:
        """Return the seed that was given, or else the study's, or else 0."""
        if seed is None:
            return self._engine.deployment.seed
        if not 0 <= seed < 2**63:
            raise DisticlError("the seed must be a whole number from 0")
        return int(seed)


def deploy(deployment: Deployment, connections: Connections) -> Federation:
    """Return a federation for a deployment that was not made from keyword arguments."""
    federation = Federation.__new__(Federation)
    federation._engine = Engine(deployment, connections)
    return federation


def sites_of(federation: Federation) -> Sites:
    """Return a federation's sites, which the commands need and its users do not."""
    return federation._engine.sites


def _is_shared_model(path: Path) -> bool:
    return not TextModel.load(path).own


def _llm_entry(llm: str | Mapping[str, Any] | None) -> LLM | None:
    """Check a name, or a mapping like a study's entry of `llms`. "none" and None give None."""
    if llm is None or llm == NO_LLM:
        return None
    return validate(LLM, {"name": llm} if isinstance(llm, str) else llm, "llm")


def _words_by_key(label_words: Mapping[str, str]) -> dict[str, str]:
    """Return the labels' words for the prompt, under keys that ignore how a label is spelled."""
    if not all(word.strip() for word in label_words.values()):
        raise DisticlError("a label's word may not be empty")
    return {label_key(label): word for label, word in label_words.items()}
