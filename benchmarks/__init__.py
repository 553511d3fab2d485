"""Measurements of speed and memory. docs/speed.md has the method and the figures."""
