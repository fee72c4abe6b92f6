"""The data directory: its commits, the tables and checkpoints that they list, the registry and labels."""
