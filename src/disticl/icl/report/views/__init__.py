"""The kinds of table and figure, by their names in `settings.names.VIEWS`."""

from disticl.icl.report.views import (
    accuracy,
    budgets,
    calibration,
    clients,
    compare,
    configuration,
    cost,
    frontier,
    paired,
    paper,
    paraphrases,
    statistics,
    sweep,
    tsne,
    wordings,
)
from disticl.report.section import Renderer

RENDERERS = {
    "accuracy": Renderer(accuracy.table, accuracy.figure, accuracy.CAPTION),
    "cost": Renderer(cost.table, cost.figure, cost.CAPTION),
    "compare": Renderer(compare.table, compare.figure, compare.CAPTION),
    "sweep": Renderer(sweep.table, sweep.figure, sweep.CAPTION),
    "frontier": Renderer(frontier.table, frontier.figure, frontier.CAPTION),
    "budgets": Renderer(budgets.table, budgets.figure, budgets.CAPTION),
    "tsne": Renderer(tsne.table, tsne.figure, tsne.CAPTION),
    "clients": Renderer(clients.table, clients.figure, clients.CAPTION),
    "paper": Renderer(paper.table),
    "paired": Renderer(paired.table),
    "statistics": Renderer(statistics.table),
    "spending": Renderer(cost.spending),
    "wordings": Renderer(wordings.table),
    "calibration": Renderer(calibration.table),
    "rewording": Renderer(paraphrases.rewording),
    "pairs": Renderer(paraphrases.pairs),
    "settings": Renderer(configuration.settings),
    "prompts": Renderer(configuration.prompts),
}
