rule load_examples:
    """Read images or plays from the hub or from files."""
    output:
        out=stored("load_examples"),
    log:
        log_path("load_examples"),
    benchmark:
        benchmark_path("load_examples")
    localrule: True
    conda:
        ENVIRONMENT
    params:
        source=setting("source"),
        fingerprint=setting("fingerprint"),
        kind=setting("kind"),
        superclasses=setting("superclasses"),
    script:
        "../scripts/load_examples.py"


if PIPELINE == "knnper":

    rule partition:
        """Give every example to one client, for training, validation or test."""
        input:
            examples=upstream("load_examples"),
        output:
            out=stored("partition"),
        log:
            log_path("partition"),
        benchmark:
            benchmark_path("partition")
        localrule: True
        conda:
            ENVIRONMENT
        params:
            partition=setting("partition"),
            clients=setting("clients"),
            dirichlet_alpha=setting("dirichlet_alpha", optional=True),
            fine_alpha=setting("fine_alpha", optional=True),
            min_examples=setting("min_examples"),
            max_examples=setting("max_examples"),
            newcomers=setting("newcomers"),
            seed=setting("seed"),
            max_train=setting("max_train"),
            max_queries=setting("max_queries"),
        script:
            "../scripts/knnper_partition.py"


rule train:
    """Train one method with each of its candidates, and keep the best on validation data."""
    input:
        examples=upstream("load_examples"),
        split=upstream("partition"),
        pinned=upstream("download_model", optional=True),
        fedavg=upstream("train", optional=True),
    output:
        out=stored("train"),
    log:
        log_path("train"),
    benchmark:
        benchmark_path("train")
    conda:
        ENVIRONMENT
    threads: THREADS
    resources:
        mem_mb=federated_memory,
        runtime=growing(480),
        models=1,
    params:
        method=setting("method"),
        candidates=setting("candidates"),
        model=setting("model"),
        pretrained=setting("pretrained"),
        seed=setting("seed"),
        rounds=setting("rounds"),
        clients_per_round=setting("clients_per_round"),
        local_epochs=setting("local_epochs"),
        batch_size=setting("batch_size"),
        weight_decay=setting("weight_decay"),
    script:
        "../scripts/train.py"


rule datastore:
    """Represent every client's examples by FedAvg's model."""
    input:
        examples=upstream("load_examples"),
        split=upstream("partition"),
        pinned=upstream("download_model", optional=True),
        trained=upstream("train"),
    output:
        out=stored("datastore"),
    log:
        log_path("datastore"),
    benchmark:
        benchmark_path("datastore")
    conda:
        ENVIRONMENT
    threads: THREADS
    resources:
        mem_mb=federated_memory,
        runtime=growing(20),
        models=1,
    params:
        model=setting("model"),
        pretrained=setting("pretrained"),
        snapshot=setting("snapshot"),
    script:
        "../scripts/datastore.py"


rule evaluate:
    """Test a baseline from its trained model, or kNN-Per from its datastore."""
    input:
        trained=upstream("train", optional=True),
        examples=upstream("load_examples", optional=True),
        split=upstream("partition", optional=True),
        pinned=upstream("download_model", optional=True),
        datastore=upstream("datastore", optional=True),
    output:
        out=stored("evaluate"),
    log:
        log_path("evaluate"),
    benchmark:
        benchmark_path("evaluate")
    conda:
        ENVIRONMENT
    resources:
        mem_mb=federated_memory,
        runtime=growing(20),
        models=1,
    params:
        method=setting("method", optional=True),
        model=setting("model", optional=True),
        pretrained=setting("pretrained", optional=True),
        candidates=setting("candidates", optional=True),
        k=setting("k", optional=True),
        kernel=setting("kernel", optional=True),
        capacity=setting("capacity", optional=True),
        shift=setting("shift", optional=True),
        projection=setting("projection", optional=True),
        prototypes=setting("prototypes", optional=True),
    script:
        "../scripts/evaluate.py"
