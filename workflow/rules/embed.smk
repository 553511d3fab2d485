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
        "../../envs/cpu.yaml"
    threads: plan.study.threads
    params:
        settings=settings("embed"),
        places=places("embed"),
    script:
        "../scripts/embed.py"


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
        "../../envs/cpu.yaml"
    script:
        "../scripts/index.py"
