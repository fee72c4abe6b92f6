"""Published models as the stream runs them. Each kind has a module of its name with `load(version)`."""
