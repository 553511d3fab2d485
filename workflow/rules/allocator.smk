rule oracle_budgets:
    """Algorithm 1, on one seed's proxy set."""
    input:
        dataset=upstream(*DATASET),
        vectors=upstream("embed"),
        clients=upstream("index"),
    output:
        out=stored("oracle_budgets"),
    log:
        log_path("oracle_budgets"),
    benchmark:
        benchmark_path("oracle_budgets")
    conda:
        ENVIRONMENT
    resources:
        mem_mb=light_memory,
        runtime=light_minutes,
    params:
        k=setting("k"),
        proxy_size=setting("proxy_size"),
        proxy_class=setting("proxy_class"),
        seed=setting("seed"),
        mode=setting("mode"),
    script:
        "../scripts/oracle_budgets.py"


rule train_allocator:
    """Train one perceptron per client on the oracle budgets."""
    input:
        oracle=upstream("oracle_budgets"),
    output:
        out=stored("train_allocator"),
    log:
        log_path("train_allocator"),
    benchmark:
        benchmark_path("train_allocator")
    conda:
        ENVIRONMENT
    resources:
        mem_mb=light_memory,
        runtime=light_minutes,
    params:
        k=setting("k"),
        delta=setting("delta"),
        quant_ratio=setting("quant_ratio"),
        seed=setting("seed"),
    script:
        "../scripts/train_allocator.py"


rule train_joint:
    """Train one allocator for all clients, from distances."""
    input:
        dataset=upstream(*DATASET),
        vectors=upstream("embed"),
        clients=upstream("index"),
        summaries=upstream("summarise"),
    output:
        out=stored("train_joint"),
    log:
        log_path("train_joint"),
    benchmark:
        benchmark_path("train_joint")
    conda:
        ENVIRONMENT
    resources:
        mem_mb=light_memory,
        runtime=light_minutes,
    params:
        k=setting("k"),
        proxy_size=setting("proxy_size"),
        proxy_class=setting("proxy_class"),
        seed=setting("seed"),
    script:
        "../scripts/train_joint.py"


rule project:
    """Lay the queries out by t-SNE, with their oracle budgets."""
    input:
        dataset=upstream(*DATASET),
        vectors=upstream("embed"),
        clients=upstream("index"),
    output:
        out=stored("project"),
    log:
        log_path("project"),
    benchmark:
        benchmark_path("project")
    conda:
        ENVIRONMENT
    resources:
        mem_mb=light_memory,
        runtime=light_minutes,
    params:
        k=setting("k"),
        max_queries=setting("max_queries"),
    script:
        "../scripts/project.py"
