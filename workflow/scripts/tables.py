from disticl.stages.job import run_job
from disticl.stages.tables import run

run_job(run, snakemake)
