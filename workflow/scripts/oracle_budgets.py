from disticl.stages.job import run_job
from disticl.stages.oracle_budgets import run

run_job(run, snakemake)
