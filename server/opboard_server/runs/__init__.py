"""Runs: opening, finishing and finding them."""
