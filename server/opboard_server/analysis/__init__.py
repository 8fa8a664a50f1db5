"""Finding regressions when a run finishes, and keeping the record of them."""
