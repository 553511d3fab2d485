rule pooled_search:
    """Choose the queries and find their top k in the pooled data."""
    input:
        inputs("pooled_search"),
    output:
        out=output_path("pooled_search"),
    log:
        log_path("pooled_search"),
    benchmark:
        benchmark_path("pooled_search")
    conda:
        ENVIRONMENT
    resources:
        mem_mb=light_memory,
        runtime=light_minutes,
    params:
        settings=settings("pooled_search"),
    script:
        "../scripts/stage.py"


rule retrieve:
    """Gather each query's examples with one method."""
    input:
        inputs("retrieve"),
    output:
        out=output_path("retrieve"),
    log:
        log_path("retrieve"),
    benchmark:
        benchmark_path("retrieve")
    conda:
        ENVIRONMENT
    resources:
        mem_mb=light_memory,
        runtime=light_minutes,
    params:
        settings=settings("retrieve"),
    script:
        "../scripts/stage.py"
