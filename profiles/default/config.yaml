# Snakemake reads this profile on every run.

# A stored file's name covers its settings and its stage's version, so neither an edited rule nor
# a newer environment is a reason to repeat days of inference.
rerun-triggers: [mtime, params, input]
rerun-incomplete: true

# One job at a time asks an endpoint, so that `concurrency` holds and no prompt is paid for twice.
resources:
  endpoint_jobs: 1
