"""Our scorer beside lm-eval and OpenICL, on the same prompts, model and threads."""
