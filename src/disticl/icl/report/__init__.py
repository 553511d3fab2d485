"""Metrics, tables and figures of a study with `pipeline: icl`."""
