"""Validated settings and the runs they expand to. Light enough for the Snakefile to import."""
