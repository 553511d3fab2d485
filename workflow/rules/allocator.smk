rule oracle_budgets:
    """Algorithm 1, on one seed's proxy set."""
    input:
        inputs("oracle_budgets"),
    output:
        out=output_path("oracle_budgets"),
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
        settings=settings("oracle_budgets"),
    script:
        "../scripts/stage.py"


rule train_allocator:
    """Train one perceptron per client."""
    input:
        inputs("train_allocator"),
    output:
        out=output_path("train_allocator"),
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
        settings=settings("train_allocator"),
    script:
        "../scripts/stage.py"


rule train_joint:
    """Train one allocator for all clients, from distances."""
    input:
        inputs("train_joint"),
    output:
        out=output_path("train_joint"),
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
        settings=settings("train_joint"),
    script:
        "../scripts/stage.py"


rule project:
    """Lay the queries out by t-SNE, with their oracle budgets."""
    input:
        inputs("project"),
    output:
        out=output_path("project"),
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
        settings=settings("project"),
    script:
        "../scripts/stage.py"
