"""Embedding texts, finding nearest neighbours, and letting them vote."""
