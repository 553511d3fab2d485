"""Distributed in-context learning: settings, plan, methods, predictor and tables."""
