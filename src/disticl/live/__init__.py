"""A live federation: sites, the server that asks them, their protocol and their ledgers."""
