"""One experiment's part of a plan: what its tables and figures are made from, and their names."""

from dataclasses import dataclass, field
from typing import Any

from disticl.config.designs import VIEWS, Design

TABLE_SUFFIXES = ("md", "csv", "tex")
FIGURE_SUFFIXES = ("png", "pdf")

Record = dict[str, Any]


@dataclass
class Section:
    """`runs` has a record for each row of metrics.csv, and `cases` one for each case.

    Both name the files behind them, which `inputs` lists.
    """

    name: str
    folder: str
    design: Design
    views: list[str]
    runs: list[Record] = field(default_factory=list)
    skipped: list[Record] = field(default_factory=list)  # the runs that `skip_llms` leaves out
    cases: list[Record] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)

    @property
    def tables(self) -> list[str]:
        stems = [f"{self.folder}/tables/{self.name}_{view}" for view in self.views]
        return [f"{stem}.{suffix}" for stem in stems for suffix in TABLE_SUFFIXES]

    @property
    def figures(self) -> list[str]:
        drawn = [view for view in self.views if self.runs or VIEWS[view].needs != "runs"]
        stems = [f"{self.folder}/figures/{self.name}_{v}" for v in drawn if VIEWS[v].figure]
        return [f"{stem}.{suffix}" for stem in stems for suffix in FIGURE_SUFFIXES]

    @property
    def path(self) -> str:
        """The tables and captions, for the report page."""
        return f"{self.folder}/sections/{self.name}.json"

    @property
    def settings(self) -> Record:
        return {
            "name": self.name,
            "design": self.design.model_dump(mode="json", exclude={"settings", "tasks", "sweep"}),
            "views": self.views,
            "runs": self.runs,
            "skipped": self.skipped,
            "cases": self.cases,
        }
