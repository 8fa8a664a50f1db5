"""Agents, the jobs that they share, and schedules."""
