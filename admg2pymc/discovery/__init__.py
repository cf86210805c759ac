"""Searches for the graph that the data supports best."""
