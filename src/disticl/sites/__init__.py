"""Clients as sites of a live federation: the protocol, its two ends, and their ledgers."""
