rule infer:
    """Answer one method's queries with one LLM, for all seeds."""
    input:
        inputs("infer"),
    output:
        out=output_path("infer"),
    log:
        log_path("infer"),
    benchmark:
        benchmark_path("infer")
    conda:
        ENVIRONMENT
    threads: plan.study.threads
    resources:
        mem_mb=model_memory,
        runtime=infer_minutes,
        models=1,
    params:
        settings=settings("infer"),
        places=places("infer"),
    script:
        "../scripts/stage.py"


rule vote:
    """Answer one method's queries by the neighbours' vote, for `llms: [none]`."""
    input:
        inputs("vote"),
    output:
        out=output_path("vote"),
    log:
        log_path("vote"),
    benchmark:
        benchmark_path("vote")
    localrule: True
    conda:
        ENVIRONMENT
    script:
        "../scripts/stage.py"
