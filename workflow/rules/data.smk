rule load:
    """Read a data set from the hub or from files."""
    output:
        out=output_path("load"),
    log:
        log_path("load"),
    benchmark:
        benchmark_path("load")
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=settings("load"),
        places=places("load"),
    script:
        "../scripts/stage.py"


rule download_model:
    """Fetch an encoder or LLM, so that compute nodes need no network."""
    output:
        out=output_path("download_model"),
    log:
        log_path("download_model"),
    benchmark:
        benchmark_path("download_model")
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=settings("download_model"),
    script:
        "../scripts/stage.py"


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
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=settings("partition"),
    script:
        "../scripts/stage.py"
