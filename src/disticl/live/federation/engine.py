"""Load the models that a deployment names, each once, and put texts to the method asked for."""

import json
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from disticl.base.cuts import Cuts
from disticl.icl.clients.network import Tariff
from disticl.icl.methods.base import Context, Method
from disticl.icl.methods.built_in import GATHER
from disticl.icl.methods.method_file import MethodFile
from disticl.icl.settings.names import method_info
from disticl.icl.settings.tasks import Task
from disticl.live.federation.deployment import Deployment, Run
from disticl.live.federation.fitting import check_allocator, fit_model
from disticl.live.federation.from_examples import ExampleAnswerer
from disticl.live.federation.network import LiveNetwork
from disticl.live.federation.sites import Connections, Sites
from disticl.llm.backends import open_llm
from disticl.llm.base import LanguageModel
from disticl.llm.prompts import build_prompt
from disticl.model.answers import MODEL_BATCH, Answer, in_batches, model_answers
from disticl.model.encoder import Encoder
from disticl.model.features import FeatureSpec, Featuriser
from disticl.model.model_file import ModelClassifier, TextModel


class Engine:
    def __init__(self, deployment: Deployment, connections: Connections) -> None:
        self.deployment = deployment
        self._cuts = Cuts()
        self._llms: dict[str, LanguageModel] = {}
        self._encoders: dict[tuple[object, ...], Encoder] = {}
        self._method_files: dict[tuple[object, ...], tuple[Method, Any]] = {}
        self._featuriser = cache(lambda spec: Featuriser(spec, self._encoder(spec)))
        self._classifier = lru_cache(4)(self._open_classifier)
        # The default method's models are opened now, so that a bad name fails at once.
        run = deployment.run(deployment.method)
        if run.model and not deployment.clients:
            encoder = self._classifier(run.model).featuriser.encoder
        else:
            encoder = self._encoder(deployment.features)
        self.sites = Sites(deployment, connections, encoder)
        self._llm(run)
        if run.model:
            self._classifier(run.model)

    def answers(
        self, method: str, run: Run, task: Task, seed: int, texts: Sequence[str]
    ) -> Iterator[Answer]:
        """Yield each text's answer by the method. Without texts, only load what it needs."""
        for text in texts:  # one that does not fit the template fails before any site is paid
            build_prompt(run.predictor.prompt, [], text)
        if not texts:
            self._warm_up(method, run)
        if method == "ridge":
            yield from in_batches(partial(self._by_model, run), texts, MODEL_BATCH, self._cuts)
            return
        network = self.sites.network(
            Tariff.of(len(self.sites.members), task.prices, task.spending_cap)
        )
        try:
            if method == "cascade":
                task = task.model_copy(update={"budget": "k"})
                examples = self._answerer("two_phase", run, task, seed, network)

                def cascade(batch: Sequence[str]) -> list[Answer]:
                    return examples.cascade(self._by_model(run, batch), run.gate)

                yield from in_batches(cascade, texts, MODEL_BATCH, self._cuts)
            else:
                examples = self._answerer(method, run, task, seed, network)
                yield from in_batches(examples.answer, texts, examples.batch_size(), self._cuts)
        finally:
            self.sites.note_failures(network)

    def fit_model(self) -> TextModel:
        """Fit the pooled model to the sites' files, with the deployment's features."""
        featuriser = self._featuriser(self.deployment.features)
        return fit_model(self.sites, featuriser, self.deployment.min_group)

    def _by_model(self, run: Run, texts: Sequence[str]) -> list[Answer]:
        return model_answers(self._classifier(run.model), self.sites.names, texts)

    def _answerer(
        self, method: str, run: Run, task: Task, seed: int, network: LiveNetwork
    ) -> ExampleAnswerer:
        """Return what answers one call by a method that fetches examples over this network."""
        fitted: Any = run.allocator
        if run.code:
            gather, fitted = self._method_file(run.code, run.options, task, seed)
        else:
            gather = GATHER[method]

        def connect() -> Context:
            self.sites.connect(network)
            if run.allocator and run.allocator_file:
                check_allocator(run.allocator, run.allocator_file, self.sites, task.k)
            else:
                self.sites.check_order()
            return self._context(
                network, task, seed, run.options, fitted, method_info(method).proxy
            )

        predictor = replace(run.predictor, llm=self._llm(run))
        warned = self.sites.warned()
        return ExampleAnswerer(self.sites, network, connect, gather, predictor, run.words, warned)

    def _context(
        self,
        network: LiveNetwork,
        task: Task,
        seed: int,
        options: Mapping[str, Any],
        fitted: Any,
        with_proxy: bool,
    ) -> Context:
        """Return what a method is given besides its queries, for a connected network."""
        return Context(
            network=network,
            k=task.k,
            rng=np.random.default_rng(seed),
            held=self.sites.proxy if with_proxy else None,
            fitted=fitted,
            buffer=task.buffer,
            published=partial(self.sites.summaries, network),
            total=task.total_budget,
            options=options,
            encoder=self.sites.encoder.embed,
        )

    def _method_file(
        self, path: Path, options: Mapping[str, Any], task: Task, seed: int
    ) -> tuple[Method, Any]:
        key = (path, json.dumps(options), task.model_dump_json(), seed)
        if key not in self._method_files:
            # A `fit` that changed the options themselves would change the key, and run again.
            self._method_files[key] = self._open_method_file(path, deepcopy(options), task, seed)
        return self._method_files[key]

    def _open_method_file(
        self, path: Path, options: Mapping[str, Any], task: Task, seed: int
    ) -> tuple[Method, Any]:
        """Load a user's method, and return it with the result of its `fit`, if it has one.

        As in a study, that set-up needs every site and is outside the spending cap.
        """
        code = MethodFile(path)
        if not code.fits:
            return code, None
        network = self.sites.connect()
        self.sites.check_order()
        fitted = code.fit(self._context(network, task, seed, options, fitted=None, with_proxy=True))
        network.require_all()
        return code, fitted

    def _open_classifier(self, saved: TextModel | None) -> ModelClassifier:
        """Return the classifier of a saved model, or else of one fitted to the sites' files."""
        if saved and saved.encoder_file:
            return ModelClassifier(saved, saved.open_featuriser())
        if saved:
            return ModelClassifier(saved, self._featuriser(saved.features))
        return ModelClassifier(self.fit_model(), self._featuriser(self.deployment.features))

    def _encoder(self, spec: FeatureSpec) -> Encoder:
        key = (spec.encoder, spec.normalize, spec.prefixes, spec.whole_texts)
        if key not in self._encoders:
            self._encoders[key] = spec.open_encoder()
        return self._encoders[key]

    def _llm(self, run: Run) -> LanguageModel | None:
        if run.llm is None:
            return None
        key = run.llm.model_dump_json()
        if key not in self._llms:
            self._llms[key] = open_llm(run.llm, run.llm_revision)
        return self._llms[key]

    def _warm_up(self, method: str, run: Run) -> None:
        """Load the method's models, so that a service's first caller need not wait for them."""
        self.sites.encoder.check()
        if method_info(method).statistics:
            self._classifier(run.model).featuriser.encode([])
        llm = self._llm(run)
        if llm and not llm.usage:  # an endpoint would be paid for it
            list(llm.stream(["a "], ["a", "b"], "likelihood"))
