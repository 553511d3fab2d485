"""In-context learning when labelled examples sit with many clients and cannot be pooled."""
