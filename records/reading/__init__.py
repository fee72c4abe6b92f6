"""Files, data frames and JSON rows into observations. `files` is the way in, and `conversion` the way out."""
