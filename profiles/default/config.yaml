# Snakemake reads this profile on every run.

# A stored file's name covers its inputs, its settings and its stage's version. So an edited rule,
# a renamed parameter or a newer environment is no reason to repeat days of inference.
rerun-triggers: [mtime]
rerun-incomplete: true

# Among hundreds of ready jobs, the default would start a solver for each one that it chooses.
scheduler: greedy

# One job at a time asks an endpoint, so that `concurrency` holds and no prompt is paid for twice.
resources:
  endpoint_jobs: 1
