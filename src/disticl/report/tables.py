"""The tables of one experiment, made from its rows of metrics.csv."""

from collections.abc import Iterator, Mapping

import pandas as pd

from disticl.config.names import METHODS, NO_LLM, PAPER_TASKS
from disticl.config.tasks import builtin_tasks
from disticl.report import paper
from disticl.report.formats import Cell, Table

NOT_RUN = "not run"
Titles = Mapping[str, str]


def accuracy_table(metrics: pd.DataFrame, titles: Titles) -> Table:
    datasets = list(metrics["dataset"].unique())
    columns, rows = _varying(metrics, "setting", "llm"), []
    for names, block in _blocks(metrics, columns):
        percent = (100 * block["accuracy"]).groupby([block["method"], block["dataset"]], sort=False)
        methods = list(block["method"].unique())
        means = percent.mean().unstack().reindex(index=methods, columns=datasets)
        spreads = percent.std().unstack().reindex_like(means)
        if len(datasets) > 1:  # a data set's name cannot hold a space
            means[" average"] = means.mean(axis=1, skipna=False)
        means, spreads = means.round(2), spreads.reindex_like(means)
        best = means.drop("infinite", errors="ignore").max()
        for method in methods:
            cells = [
                Cell(_spread(mean, spread), bold=method != "infinite" and mean == top)
                for mean, spread, top in zip(
                    means.loc[method], spreads.loc[method], best, strict=True
                )
            ]
            rows.append([*names, Cell(METHODS[method].title), *cells])
    experiment = metrics["experiment"].iloc[0]
    header = [*columns.values(), "Method", *(titles[name] for name in datasets)]
    return Table(
        title="Table 1: accuracy (%)" if experiment == "main" else f"{experiment}: accuracy (%)",
        header=header + ["Average"] * (len(datasets) > 1),
        rows=rows,
        notes=[
            "Mean ± standard deviation over seeds. Bold is the best apart from ∞-budget.",
            *_setup_notes(metrics, titles),
        ],
        names=len(columns) + 1,
    )


def cost_table(metrics: pd.DataFrame, titles: Titles) -> Table:
    datasets = list(metrics["dataset"].unique())
    columns, rows = _varying(metrics, "setting"), []
    for names, block in _blocks(metrics, columns):
        for method, runs in block.groupby("method", sort=False):
            means = runs.groupby("dataset")[["recall", "examples_sent"]].mean().reindex(datasets)
            cells = [
                Cell(NOT_RUN if pd.isna(recall) else f"{recall:.3f} at {sent:.1f}")
                for recall, sent in means.to_numpy()
            ]
            rows.append([*names, Cell(METHODS[str(method)].title), *cells])
    notes = [
        "Recall is the share of the pooled top k that reached the server; after it stands the "
        "number of examples sent per query. Both are means over seeds."
    ]
    for unit in ("examples", "distances"):
        paid = metrics[metrics[f"setup_{unit}"] > 0]
        for method, runs in paid.groupby("method", sort=False):
            amounts = _per_dataset(runs, titles, f"setup_{unit}")
            notes.append(f"{METHODS[str(method)].title} first collects {unit} once: {amounts}.")
    return Table(
        title="Recall at examples sent",
        header=[*columns.values(), "Method", *(titles[name] for name in datasets)],
        rows=rows,
        notes=notes + _setup_notes(metrics, titles),
        names=len(columns) + 1,
    )


def paper_table(metrics: pd.DataFrame, titles: Titles) -> Table:
    columns, rows = _varying(metrics, "setting", "llm"), []
    for names, block in _blocks(metrics, columns):
        ours = 100 * block.groupby(["method", "dataset"])["accuracy"].mean()
        for method, theirs in paper.TABLE_1.items():
            if method == "zero_shot" and (block["llm"] == NO_LLM).all():
                continue
            cells = [
                Cell(f"{_spread(ours.get((method, dataset)))} (paper {figure:.2f})")
                for dataset, figure in zip(PAPER_TASKS, theirs, strict=True)
            ]
            rows.append([*names, Cell(METHODS[method].title), *cells])
    return Table(
        title="Accuracy (%) beside the paper's Table 1",
        header=[*columns.values(), "Method", *(str(builtin_tasks()[n].title) for n in PAPER_TASKS)],
        rows=rows,
        notes=[
            f"Figures in brackets are the paper's own, from {paper.SETUP}. "
            "The paper calls Learned budget “Ours”. The lines below describe this run.",
            *_setup_notes(metrics, titles),
        ],
        names=len(columns) + 1,
    )


TABLES = {"accuracy": accuracy_table, "cost": cost_table, "paper": paper_table}


def _varying(metrics: pd.DataFrame, *keys: str) -> dict[str, str]:
    headings = {"setting": "Setting", "llm": "LLM"}
    return {key: headings[key] for key in keys if metrics[key].nunique() > 1}


def _blocks(metrics: pd.DataFrame, keys: Titles) -> Iterator[tuple[list[Cell], pd.DataFrame]]:
    for names, block in metrics.groupby(["experiment", *keys], sort=False):
        yield [Cell(str(name)) for name in names[1:]], block


def _spread(mean: float | None, deviation: float | None = None) -> str:
    if pd.isna(mean):
        return NOT_RUN
    return f"{mean:.2f}" if pd.isna(deviation) else f"{mean:.2f} ± {deviation:.2f}"


def _listed(values: "pd.Series") -> str:
    return ", ".join(map(str, values.unique()))


def _per_dataset(metrics: pd.DataFrame, titles: Titles, column: str) -> str:
    values = {
        titles[str(name)]: " or ".join(f"{value:,.0f}" for value in group.unique())
        for name, group in metrics.groupby("dataset", sort=False)[column]
    }
    if len(set(values.values())) == 1:
        return next(iter(values.values()))
    return ", ".join(f"{value} ({title})" for title, value in values.items())


def _setup_notes(metrics: pd.DataFrame, titles: Titles) -> list[str]:
    metrics = metrics.dropna(subset="accuracy")
    if metrics.empty:
        return []
    models = _listed(metrics["llm"].replace(NO_LLM, "none (the neighbours vote)"))
    prompted = metrics[metrics["llm"] != NO_LLM]
    notes = [
        f"Model: {models}. Encoder: {_listed(metrics['encoder'])}.",
        f"k: {_per_dataset(metrics, titles, 'k')}.",
        f"Queries: {_per_dataset(metrics, titles, 'n_queries')}.",
        f"Seeds: {_listed(metrics['seed'])}. Partition seed: {_listed(metrics['partition_seed'])}.",
    ]
    if len(prompted):
        order = _listed(prompted["order"]).replace("_", " ")
        notes.insert(1, f"Order: {order}. Precision: {_listed(prompted['precision'])}.")
    if dropped := metrics["examples_dropped"].max():
        notes.append(f"To fit the model, a run dropped up to {dropped:.2g} examples per prompt.")
    return notes
