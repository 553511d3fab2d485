"""Metrics, tables and figures of a kNN-Per study."""
