rule embed:
    """Embed a data set, once per encoder."""
    input:
        inputs("embed"),
    output:
        out=output_path("embed"),
    log:
        log_path("embed"),
    benchmark:
        benchmark_path("embed")
    conda:
        ENVIRONMENT
    threads: plan.study.threads
    resources:
        mem_mb=model_memory,
        runtime=embed_minutes,
        models=1,
    params:
        settings=settings("embed"),
        places=places("embed"),
    script:
        "../scripts/stage.py"


rule index:
    """Build one FAISS index per client."""
    input:
        inputs("index"),
    output:
        out=directory(output_path("index")),
    log:
        log_path("index"),
    benchmark:
        benchmark_path("index")
    conda:
        ENVIRONMENT
    resources:
        mem_mb=light_memory,
        runtime=light_minutes,
    script:
        "../scripts/stage.py"


rule summarise:
    """Collect the summary that each client publishes."""
    input:
        inputs("summarise"),
    output:
        out=output_path("summarise"),
    log:
        log_path("summarise"),
    benchmark:
        benchmark_path("summarise")
    conda:
        ENVIRONMENT
    resources:
        mem_mb=light_memory,
        runtime=light_minutes,
    params:
        settings=settings("summarise"),
    script:
        "../scripts/stage.py"
