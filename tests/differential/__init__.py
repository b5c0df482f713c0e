"""Differential testing: random message sequences must get PostgreSQL's replies from a node."""
