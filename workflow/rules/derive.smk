rule merge:
    """Make several data sets into one, with a client for each."""
    input:
        inputs("merge"),
    output:
        out=output_path("merge"),
    log:
        log_path("merge"),
    benchmark:
        benchmark_path("merge")
    localrule: True
    conda:
        ENVIRONMENT
    script:
        "../scripts/stage.py"


rule swap_proxy:
    """Fill the proxy pool with another data set's texts."""
    input:
        inputs("swap_proxy"),
    output:
        out=output_path("swap_proxy"),
    log:
        log_path("swap_proxy"),
    benchmark:
        benchmark_path("swap_proxy")
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=settings("swap_proxy"),
    script:
        "../scripts/stage.py"


rule paraphrase:
    """Reword the clients' examples and the queries with a small LLM."""
    input:
        inputs("paraphrase"),
    output:
        out=output_path("paraphrase"),
    log:
        log_path("paraphrase"),
    benchmark:
        benchmark_path("paraphrase")
    conda:
        ENVIRONMENT
    threads: plan.study.threads
    resources:
        mem_mb=model_memory,
        runtime=paraphrase_minutes,
        models=1,
    params:
        settings=settings("paraphrase"),
        places=places("paraphrase"),
    script:
        "../scripts/stage.py"
