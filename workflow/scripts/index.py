from disticl.stages.index import run
from disticl.stages.job import run_job

run_job(run, snakemake)
