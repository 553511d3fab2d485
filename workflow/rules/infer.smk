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


rule infer_endpoint:
    """Answer one method's queries with an LLM behind an endpoint, from where the network is."""
    input:
        inputs("infer_endpoint"),
    output:
        out=output_path("infer_endpoint"),
    log:
        log_path("infer_endpoint"),
    benchmark:
        benchmark_path("infer_endpoint")
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        endpoint_jobs=1,
    params:
        settings=settings("infer_endpoint"),
        places=places("infer_endpoint"),
    script:
        "../scripts/stage.py"


rule mix:
    """Mix an LLM's probabilities with the neighbours' vote."""
    input:
        inputs("mix"),
    output:
        out=output_path("mix"),
    log:
        log_path("mix"),
    benchmark:
        benchmark_path("mix")
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=settings("mix"),
    script:
        "../scripts/stage.py"
