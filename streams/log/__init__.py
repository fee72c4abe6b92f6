"""The log, on Kafka or in SQLite, and the partitions that apply its messages to engines and commit the results."""
