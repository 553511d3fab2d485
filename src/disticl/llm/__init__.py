"""Prompts, language models, and the cache of their scores."""
