"""The latest state of every case, by operator, dtype, backend and hardware."""
