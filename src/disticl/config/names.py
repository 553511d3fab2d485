"""The fixed choices that settings may name."""

from dataclasses import dataclass
from typing import Literal

Order = Literal["nearest_last", "nearest_first"]
Rule = Literal["likelihood", "perplexity"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
OracleMode = Literal["examples", "distances"]

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
NO_LLM = "none"
PAPER_TASKS = ("sst5", "amazon", "yelp", "mr", "yahoo", "agnews", "subj")


@dataclass(frozen=True)
class MethodInfo:
    """What the workflow must know about a method, whose code is `disticl.methods.<name>`."""

    title: str
    clients: bool = True  # asks the clients
    proxy: bool = False  # reads the proxy set
    allocator: bool = False  # needs a trained allocator
    random: bool = False  # draws random numbers
    each_client: bool = False  # is run with one client at a time, and averaged
    version: int = 1  # raise it when the method's output changes

    @property
    def seeded(self) -> bool:
        """Whether the seed changes the result; if not, one run serves every seed."""
        return self.proxy or self.allocator or self.random


METHODS = {
    "zero_shot": MethodInfo("Zero-shot", clients=False),
    "proxy_only": MethodInfo("Proxy-only", clients=False, proxy=True),
    "singleton": MethodInfo("Singleton", each_client=True),
    "social_learning": MethodInfo("Social Learning", random=True),
    "uniform": MethodInfo("Uniform-budget"),
    "random": MethodInfo("Random-budget", random=True),
    "infinite": MethodInfo("∞-budget"),
    "learned": MethodInfo("Learned budget", allocator=True),
    "two_phase": MethodInfo("Two-phase"),
}
PAPER_METHODS = tuple(METHODS)[:8]
