"""Many machines: the agent, and Ray. Neither imports torch in its own process."""
