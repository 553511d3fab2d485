"""One module per rule of the workflow, each with a function `run` from files to files."""
