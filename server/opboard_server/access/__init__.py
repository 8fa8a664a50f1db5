"""Tokens, browser sessions, and who may do what."""
