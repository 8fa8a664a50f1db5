"""Deleting runs: in bulk, and by age."""
