"""`correlate`: reading its inputs, partitioning each herd, and the report. The maths is in `models`."""
