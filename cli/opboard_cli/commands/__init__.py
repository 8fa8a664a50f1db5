"""One module a subcommand, each with `register(app)`.

All are imported for `--help`, so each imports what it needs inside its function.
"""
