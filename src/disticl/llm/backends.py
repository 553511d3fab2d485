"""From an entry of `llms` to its back end. Each is imported only when it is chosen."""

from disticl.config.llms import LLM
from disticl.config.names import Precision
from disticl.llm.base import LanguageModel
from disticl.llm.keys import api_key


def open_llm(
    entry: LLM, revision: str | None = None, precision: Precision = "auto", offline: bool = False
) -> LanguageModel:
    """The other arguments are for local models: `revision` is the commit that was downloaded."""
    if entry.endpoint:
        from disticl.llm.endpoint import EndpointLLM

        return EndpointLLM(entry)
    from disticl.llm.huggingface import HuggingFaceLLM

    return HuggingFaceLLM(
        entry.name, revision or entry.revision, entry.precision or precision, entry.chat, offline
    )


def check_llm(entry: LLM) -> None:
    """Raise for what would fail every job of this entry. Nothing is sent or downloaded."""
    api_key(entry)
