"""One reader for each file format. Each gives a `Table` of the wanted columns."""
