"""`disticl api`: a federation behind HTTP."""
