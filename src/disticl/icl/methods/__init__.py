"""Ways of gathering examples for a query, and the allocators that some of them use."""
