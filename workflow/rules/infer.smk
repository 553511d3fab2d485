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
        "../../envs/cpu.yaml"
    threads: plan.study.threads
    params:
        settings=settings("infer"),
        places=places("infer"),
    script:
        "../scripts/infer.py"
