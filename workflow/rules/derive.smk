rule merge:
    """Make several data sets into one, with a client for each."""
    input:
        parts=upstream("load"),
    output:
        out=stored("merge"),
    log:
        log_path("merge"),
    benchmark:
        benchmark_path("merge")
    localrule: True
    conda:
        ENVIRONMENT
    script:
        "../scripts/merge.py"


rule swap_proxy:
    """Fill the proxy pool with another data set's texts."""
    input:
        dataset=upstream("load", "merge", named="dataset"),
        other=upstream("load", named="other"),
    output:
        out=stored("swap_proxy"),
    log:
        log_path("swap_proxy"),
    benchmark:
        benchmark_path("swap_proxy")
    localrule: True
    conda:
        ENVIRONMENT
    params:
        proxy_size=setting("proxy_size"),
    script:
        "../scripts/swap_proxy.py"


rule paraphrase:
    """Reword the clients' examples and the queries with a small LLM."""
    input:
        dataset=upstream("load", "merge", "swap_proxy"),
        model=upstream("download_model"),
        cpu_model=cpu_model,
    output:
        out=stored("paraphrase"),
    log:
        log_path("paraphrase"),
    benchmark:
        benchmark_path("paraphrase")
    conda:
        ENVIRONMENT
    threads: llm_threads
    resources:
        mem_mb=model_memory,
        runtime=paraphrase_minutes,
        models=1,
    params:
        llm=setting("llm"),
        largest_proxy=setting("largest_proxy"),
        max_queries=setting("max_queries"),
        cache_dir=setting("cache_dir"),
    script:
        "../scripts/paraphrase.py"
