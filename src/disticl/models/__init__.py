"""Classifiers that need no example in a prompt. Nothing here knows a study or a network."""
