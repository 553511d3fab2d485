"""What a consortium costs and what it buys, on real data."""
