"""One herd's engine and its stages: batches in, results out, with no clock and no I/O."""
