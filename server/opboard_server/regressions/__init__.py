"""Regressions and their causes as people see them, and their triage."""
