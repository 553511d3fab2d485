from disticl.stages.job import run_job
from disticl.stages.load import run

run_job(run, snakemake)
