"""Check and time the GPU's paths without a network. On a CPU, a small model takes the same."""
