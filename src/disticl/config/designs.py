"""What an experiment varies, and the tables and figures that show it."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import product
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field

from disticl.config.study import Choice
from disticl.config.tasks import Model
from disticl.config.validation import validate
from disticl.errors import DisticlError, unknown

Changes = dict[str, Any]
Sweep = dict[str, Annotated[list[int | float | str | bool], Field(min_length=1)]]
Measure = Literal["accuracy", "recall", "examples_sent", "distances_sent", "rounds", "spent"]


@dataclass(frozen=True)
class View:
    """A kind of table, perhaps with a figure, whose code is `disticl.report.views.<name>`."""

    needs: Literal["runs", "data", "clients", "projection", "paraphrases", "nothing"] = "runs"
    figure: bool = False
    quotes: bool = False  # shows rows of the data


VIEWS = {
    "accuracy": View(figure=True),
    "cost": View(figure=True),
    "paper": View(),
    "paired": View(),
    "compare": View(figure=True),
    "sweep": View(figure=True),
    "frontier": View(figure=True),
    "budgets": View(figure=True),
    "spending": View(),
    "tsne": View("projection", figure=True),
    "clients": View("clients", figure=True),
    "statistics": View("data"),
    "rewording": View("paraphrases"),
    "pairs": View("paraphrases", quotes=True),
    "settings": View("nothing"),
    "prompts": View("nothing"),
}


class Design(Model):
    """The keys of an entry under `designs` that are not changes to the study or its tasks."""

    title: str | None = None
    about: str = ""
    show: Choice[str] = ("accuracy", "cost")
    paper: Literal["table_1", "table_2", "table_3", "table_14", "table_15", "table_16"] | None = (
        None
    )
    against: dict[Literal["method", "setting", "llm"], str] = Field(default_factory=dict)
    measures: Choice[Measure] = ("accuracy", "recall", "examples_sent")
    tasks: dict[str, Changes] = Field(default_factory=dict)
    sweep: Sweep = Field(default_factory=dict)
    settings: dict[str, Changes] = Field(default={"default": {}}, min_length=1)


@dataclass(frozen=True)
class Setting:
    name: str
    changes: Changes
    point: Changes  # the swept keys' values


def read_design(name: str, entry: Changes) -> tuple[Design, list[Setting]]:
    where = f"designs.{name}"
    design = validate(Design, {k: v for k, v in entry.items() if k in Design.model_fields}, where)
    for view in design.show:
        if view not in VIEWS:
            raise DisticlError(f"{where}.show: {unknown('table or figure', view, VIEWS)}")
    shared = {key: value for key, value in entry.items() if key not in Design.model_fields}
    settings = []
    for label, own in design.settings.items():
        sweep = validate(Design, {"sweep": own.get("sweep", design.sweep)}, where).sweep
        changes = shared | {key: value for key, value in own.items() if key != "sweep"}
        for values in product(*sweep.values()):
            point = dict(zip(sweep, values, strict=True))
            swept = ", ".join(f"{key}={value}" for key, value in point.items())
            settings.append(Setting(swept or label, changes | point, point))
    if len({setting.name for setting in settings}) < len(settings):
        raise DisticlError(f"{where}: two settings sweep the same values; keep `sweep` in one")
    if "sweep" in design.show and not any(setting.point for setting in settings):
        raise DisticlError(f"{where}: to show a sweep, give `sweep` a key and its values")
    return design, settings


@cache
def builtin_designs() -> dict[str, Changes]:
    return dict(yaml.safe_load((files(__package__) / "designs.yaml").read_text(encoding="utf-8")))
