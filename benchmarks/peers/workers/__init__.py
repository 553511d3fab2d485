"""Each runs in a peer's own environment, and so imports nothing of disticl."""
