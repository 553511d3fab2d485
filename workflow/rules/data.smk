rule load:
    """Read a data set from the hub or from files."""
    output:
        out=output_path("load"),
    log:
        log_path("load"),
    benchmark:
        benchmark_path("load")
    conda:
        "../../envs/cpu.yaml"
    params:
        settings=settings("load"),
        places=places("load"),
    script:
        "../scripts/load.py"


rule partition:
    """Give every training row to one client."""
    input:
        inputs("partition"),
    output:
        out=output_path("partition"),
    log:
        log_path("partition"),
    benchmark:
        benchmark_path("partition")
    conda:
        "../../envs/cpu.yaml"
    params:
        settings=settings("partition"),
    script:
        "../scripts/partition.py"
