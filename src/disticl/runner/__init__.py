"""Between Snakemake and the library: rules, jobs, and what a person sees of a run."""
