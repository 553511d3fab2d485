rule aggregate:
    """Collect every run of the study."""
    input:
        datasets=plan.paths("load"),
        vectors=plan.paths("embed"),
        answers=plan.paths("infer", "vote"),
        retrieved=plan.paths("retrieve"),
    output:
        metrics=f"{plan.folder}/metrics.csv",
        predictions=f"{plan.folder}/predictions.parquet",
        manifest=f"{plan.folder}/manifest.json",
    log:
        f"{plan.folder}/logs/aggregate.log",
    benchmark:
        f"{plan.folder}/logs/aggregate.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=lambda _: {"runs": plan.runs, "resolved": plan.resolved},
    script:
        "../scripts/stage.py"


rule tables:
    """Write each table as Markdown, CSV and LaTeX."""
    input:
        metrics=rules.aggregate.output.metrics,
    output:
        out=plan.tables,
    log:
        f"{plan.folder}/logs/tables.log",
    benchmark:
        f"{plan.folder}/logs/tables.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=lambda _: {"titles": plan.titles, "skipped": plan.skipped},
    script:
        "../scripts/stage.py"


rule figures:
    """Draw each figure as PNG and PDF."""
    input:
        metrics=rules.aggregate.output.metrics,
    output:
        out=plan.figures,
    log:
        f"{plan.folder}/logs/figures.log",
    benchmark:
        f"{plan.folder}/logs/figures.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=lambda _: {"titles": plan.titles},
    script:
        "../scripts/stage.py"
