"""What a case is, how cases are found, and the suites that ship."""
