"""`infer` for an LLM behind an endpoint. It is a rule of its own, to run where the network is."""

from typing import Any

from disticl.stages import infer


def run(llm: dict[str, Any], transport: dict[str, Any], **arguments: Any) -> None:
    infer.run(llm=llm | transport, **arguments)
