"""The site file: `settings` loads it, `roster` makes the roster of it, and the others declare its sections."""
