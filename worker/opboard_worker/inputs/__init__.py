"""Drawing and copying the inputs of a case."""
