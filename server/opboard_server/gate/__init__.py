"""One run against another: the gate and the comparison."""
