"""Write docs/claims.md from the references' claims.csv. A test keeps the two in step."""

from pathlib import Path

from disticl.study.report.findings import Group, sum_up
from disticl.study.report.verdicts import read_claims

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/claims.md"
_OPENING = """\
# The papers' claims

This page is for readers who want our verdicts on the two papers' claims. It is made from the
`claims.csv` of [the reference runs](reproducing.md#the-reference-runs), whose models and samples
are far smaller than the papers'. The verdicts speak of that scale alone, and `unclear` is no
evidence against a claim. Brackets are [paired 95% intervals](experiments.md#claims), widened for
the number of comparisons.
"""


def page() -> str:
    parts = [_OPENING]
    for path in sorted(ROOT.glob("results/reference/*/claims.csv")):
        study = path.parent.name
        experiments = read_claims(path)
        if experiments:
            parts.append(f"## The study [`{study}`](../results/reference/{study}/tables/)\n")
        for experiment, verdicts in experiments.items():
            parts += [_table(experiment, group) for group in sum_up(verdicts)]
    return "\n".join(parts)


def _table(experiment: str, group: Group) -> str:
    heading = f"### `{experiment}`"
    if group.heading:  # kNN-Per has no LLM
        heading += f", with {group.heading}"
    lines = [heading, ""]
    if group.caution:
        lines += [group.caution, ""]
    lines += ["| Claim | Verdict | Evidence |", "| --- | --- | --- |"]
    for finding in group.findings:
        evidence = f"{finding.evidence} {finding.by_dataset}".strip()
        lines.append(f"| {finding.claim} ({finding.place}) | {finding.verdict} | {evidence} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
