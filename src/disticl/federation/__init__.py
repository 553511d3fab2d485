"""The server: a query and its examples in, an answer out."""
