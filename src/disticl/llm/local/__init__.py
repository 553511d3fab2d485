"""Hugging Face models that run in this process: the scorer and generation."""
