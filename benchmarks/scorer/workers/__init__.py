"""One program per scorer. Each runs in its own environment and imports only what is there."""
