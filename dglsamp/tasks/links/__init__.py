"""Predicting links: which pairs will connect, and what to recommend."""
