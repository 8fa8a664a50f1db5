"""Results: how they are stored, and read by run or by case."""
