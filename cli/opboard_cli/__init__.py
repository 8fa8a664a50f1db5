"""The `opboard` command."""
