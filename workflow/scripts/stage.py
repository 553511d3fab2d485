"""Every rule's script: call `disticl.stages.<rule>.run`."""

import os
import sys

# A conda environment holds the dependencies only; disticl comes from the copy that is in use.
sys.path.append(os.environ["DISTICL_LIBRARY"])

from disticl.stages.job import run_job

run_job(snakemake)
