"""The commands. Each parses its options, calls one Python function and prints the result."""
