"""Other tools' reports, and our own files, as runs and results."""
