"""Projects, their branches and their cases."""
