"""The jobs of a study with `pipeline: icl`."""
