import csv
import io

import pandas as pd

from disticl.report.folders import remove_outdated
from disticl.report.formats import Cell, Table, as_csv, as_latex, as_markdown
from disticl.report.tables import accuracy_table, cost_table, paper_table

TITLES = {"subj": "Subj", "mr": "MR"}
ACCURACIES = {
    ("subj", "uniform"): [0.5, 0.5],
    ("subj", "infinite"): [0.9, 0.9],
    ("subj", "learned"): [0.7, 0.8],
    ("mr", "uniform"): [0.6, 0.6],
    ("mr", "infinite"): [0.7, 0.7],
}
FIXED = {"experiment": "main", "setting": "default", "llm": "gpt", "encoder": "mini", "k": 4}
FIXED |= {"n_queries": 10, "order": "nearest_last", "partition_seed": 0, "examples_dropped": 0}
FIXED |= {"examples_sent": 4.5, "setup_examples": 0, "setup_distances": 0, "precision": "fp32"}
METRICS = pd.DataFrame(
    FIXED | {"dataset": dataset, "method": method, "seed": seed, "accuracy": a, "recall": a / 2}
    for (dataset, method), values in ACCURACIES.items()
    for seed, a in enumerate(values)
)


def texts(table):
    return [[f"*{cell.text}" if cell.bold else cell.text for cell in row] for row in table.rows]


def test_table_1_has_spreads_bold_and_cells_not_run():
    table = accuracy_table(METRICS, TITLES)
    assert table.header == ["Method", "Subj", "MR", "Average"]
    assert texts(table) == [
        ["Uniform-budget", "50.00 ± 0.00", "*60.00 ± 0.00", "*55.00"],
        ["∞-budget", "90.00 ± 0.00", "70.00 ± 0.00", "80.00"],
        ["Learned budget", "*75.00 ± 7.07", "not run", "not run"],
    ]
    for fact in ("Model: gpt.", "Encoder: mini.", "k: 4.", "Queries: 10."):
        assert fact in " ".join(table.notes)


def test_each_llm_has_its_own_best():
    weaker = METRICS.assign(llm="small", accuracy=METRICS["accuracy"] / 2)
    rows = texts(accuracy_table(pd.concat([METRICS, weaker], ignore_index=True), TITLES))
    assert rows[-1][:3] == ["small", "Learned budget", "*37.50 ± 3.54"]


def test_costs_and_the_papers_figures():
    assert texts(cost_table(METRICS, TITLES))[-1] == ["Learned budget", "0.375 at 4.5", "not run"]
    learned = texts(paper_table(METRICS, TITLES))[-1]
    assert (learned[1], learned[-1]) == ("not run (paper 44.08)", "75.00 (paper 82.36)")


def test_text_stays_text_in_every_format():
    table = Table("t", ["=cmd()", "b"], [[Cell("a|<b>\n50% & \\x_"), Cell("1 ± 2", True)]], [])
    assert next(csv.reader(io.StringIO(as_csv(table))))[0] == "'=cmd()"
    assert r"| a\|\<b\> 50% \& \\x\_ | **1 ± 2** |" in as_markdown(table)
    assert (
        r"a\textbar{}\textless{}b\textgreater{} 50\% \& \textbackslash{}x\_ & \textbf{1 $\pm$ 2} \\"
        in as_latex(table)
    )


def test_only_outdated_tables_are_removed(tmp_path):
    for name in ("main_cost.md", "old_cost.md", "notes.md", "old_cost.xlsx"):
        (tmp_path / name).touch()
    remove_outdated([tmp_path / "main_cost.md"], ["cost"])
    assert {p.name for p in tmp_path.iterdir()} == {"main_cost.md", "notes.md", "old_cost.xlsx"}
