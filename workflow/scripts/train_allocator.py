from disticl.stages.job import run_job
from disticl.stages.train_allocator import run

run_job(run, snakemake)
