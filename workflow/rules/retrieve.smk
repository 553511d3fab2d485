rule pooled_search:
    """Choose the queries and find their top k in the pooled data."""
    input:
        dataset=upstream(*DATASET),
        vectors=upstream("embed"),
    output:
        out=stored("pooled_search"),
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
        k=setting("k"),
        largest_proxy=setting("largest_proxy"),
        max_queries=setting("max_queries"),
    script:
        "../scripts/pooled_search.py"


rule retrieve:
    """Gather each query's examples with one method, which decides what else is needed."""
    input:
        dataset=upstream(*DATASET),
        vectors=upstream("embed"),
        pooled=upstream("pooled_search"),
        clients=upstream("index", optional=True),
        summaries=upstream("summarise", optional=True),
        allocators=upstream("train_allocator", "train_joint", optional=True),
        pools=upstream("oracle_budgets", optional=True),
    output:
        out=stored("retrieve"),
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
        method=setting("method"),
        k=setting("k"),
        seeds=setting("seeds"),
        budget=setting("budget", optional=True),
        buffer=setting("buffer", optional=True),
        prices=setting("prices", optional=True),
        spending_cap=setting("spending_cap", optional=True),
        proxy_size=setting("proxy_size", optional=True),
        proxy_class=setting("proxy_class", optional=True),
        tuning=setting("tuning", optional=True),
        whole=setting("whole", optional=True),
        code=setting("code", optional=True),
        fingerprint=setting("fingerprint", optional=True),
    script:
        "../scripts/retrieve.py"


rule retrieve_for_sites:
    """Hold out each site's own texts, and gather their examples from it alone and from all sites."""
    input:
        dataset=upstream(*DATASET),
        vectors=upstream("embed", named="vectors"),
        queries=upstream("embed", named="queries"),
    output:
        out=stored("retrieve_for_sites"),
    log:
        log_path("retrieve_for_sites"),
    benchmark:
        benchmark_path("retrieve_for_sites")
    conda:
        ENVIRONMENT
    resources:
        mem_mb=light_memory,
        runtime=light_minutes,
    params:
        k=setting("k"),
        prices=setting("prices"),
        spending_cap=setting("spending_cap"),
        max_queries=setting("max_queries"),
    script:
        "../scripts/retrieve_for_sites.py"
