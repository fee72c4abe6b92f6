"""Time and memory, each beside a peer or a baseline. `make bench` runs these."""
