"""The fixed choices that settings may name."""

from typing import Literal

Order = Literal["nearest_last", "nearest_first", "shuffled"]
Scoring = Literal["likelihood", "perplexity"]
Precision = Literal["auto", "fp32", "tf32", "bf16", "fp16", "int8"]
Device = Literal["auto", "cpu", "cuda"]
OracleMode = Literal["examples", "distances"]

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
NO_LLM = "none"
BETWEEN_COLUMNS = "\t"  # in a text that is made of several columns
SERVING_INDEX = "serving.json"  # in results/<study>/serving/
MIN_GROUP = 20  # examples; a client publishes nothing about fewer
MAX_EXAMPLES = 32  # a query, that a site sends unless its operator allows more
PRIVACY_DELTA = 1e-5
FEWEST_SITES = 3  # of a consortium
FEWEST_PUBLIC = 20  # texts by which private statistics are whitened
PAPER_METHODS = (
    "zero_shot",
    "proxy_only",
    "singleton",
    "social_learning",
    "uniform",
    "random",
    "infinite",
    "learned",
)
