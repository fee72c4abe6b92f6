"""Files and late data: into the archive first, and from there through fresh engines into revised results."""
