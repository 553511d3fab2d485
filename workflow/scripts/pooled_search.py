from disticl.stages.job import run_job
from disticl.stages.pooled_search import run

run_job(run, snakemake)
