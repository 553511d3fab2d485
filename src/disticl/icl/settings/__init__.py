"""Tasks, experiments and fixed choices of a study with `pipeline: icl`."""
