"""Ways of gathering examples for a query: one module each, with a function `gather`."""
