"""Every setting of a study, with its default. config.yaml repeats the defaults with comments."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from disticl.config.names import DEFAULT_ENCODER, PAPER_METHODS, OracleMode, Order, Precision, Rule
from disticl.config.tasks import Model, Natural, Positive

T = TypeVar("T")


def _null(value: object) -> object:
    """`--config key=null` arrives as a string."""
    return None if value in ("null", "None") else value


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    if not values:
        raise ValueError("the list is empty")
    if len(set(values)) < len(values):
        raise ValueError("the list has the same entry twice")
    return values


def _plain(name: str) -> str:
    if not (name[:1].isalnum() and name.isascii() and all(c.isalnum() or c in "_-." for c in name)):
        raise ValueError(f"{name!r} becomes a file name: use letters, digits, '_', '-' and '.'")
    return name


def _not_reserved(name: str) -> str:
    if name.lower() in ("store", "reference"):
        raise ValueError(f"results/{name} is reserved; choose another name")
    return name


def _partition_seed(value: object) -> object:
    if value != "per_seed" and not str(value).isdecimal():
        raise ValueError("expected a whole number from 0, or per_seed")
    return value


Name = Annotated[str, AfterValidator(_plain)]
Limit = Annotated[Positive | None, BeforeValidator(_null)]
Choice = Annotated[tuple[T, ...], BeforeValidator(_listed), AfterValidator(_distinct)]


class LLM(Model):
    """An entry of `llms`. A plain string is short for its name."""

    name: str = Field(min_length=1)
    revision: str | None = None
    precision: Precision | None = None
    chat: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @property
    def label(self) -> str:
        """Tells entries for the same model apart in results."""
        extras = ", ".join(filter(None, [self.revision, self.precision, "chat" * self.chat]))
        return f"{self.name} ({extras})" if extras else self.name


class Options(Model):
    """The settings that an experiment may change."""

    encoder: str = Field(DEFAULT_ENCODER, min_length=1)
    normalize: bool = False
    llms: Choice[LLM] = (LLM(name="HuggingFaceTB/SmolLM2-135M"),)
    precision: Precision = "auto"
    datasets: Choice[str] = ("helpdesk",)
    methods: Choice[str] = PAPER_METHODS
    seeds: Choice[Natural] = (0, 1, 2)
    partition_seed: Annotated[Natural | Literal["per_seed"], BeforeValidator(_partition_seed)] = 0
    max_queries: Limit = None
    max_train: Limit = None
    max_words: Limit = None
    order: Order = "nearest_last"
    scoring: Rule = "likelihood"
    oracle: OracleMode = "examples"


class Study(Options):
    study: Annotated[Name, AfterValidator(_not_reserved)] = "quick"
    data_dir: Annotated[str | None, BeforeValidator(_null)] = None
    experiments: Choice[str] = ("main",)
    cache_dir: str = "results/store/cache"
    shards: Positive = 1
    threads: Positive = 1
    skip_llms: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    conda_env: Literal["cpu", "gpu"] = "cpu"
    tasks: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    designs: dict[Name, dict[str, Any]] = Field(default_factory=dict)
