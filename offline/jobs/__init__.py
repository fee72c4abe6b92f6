"""What every fit and analysis shares: its inputs, its report, and the way its model reaches the stream."""
