"""Telling other systems of a new cause."""
