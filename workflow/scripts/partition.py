from disticl.stages.job import run_job
from disticl.stages.partition import run

run_job(run, snakemake)
