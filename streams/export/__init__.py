"""Stored tables on their way out, as CSV, Parquet or tracks, and what a viewer may see of them."""
