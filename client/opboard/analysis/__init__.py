"""What changed between runs, as functions over plain data and arrays."""
