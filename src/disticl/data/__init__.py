"""Reading data sets, dealing them out to clients, and drawing queries and proxy sets."""
