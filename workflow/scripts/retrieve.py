from disticl.stages.job import run_job
from disticl.stages.retrieve import run

run_job(run, snakemake)
