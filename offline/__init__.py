"""Work that runs beside the stream, on files or the archive.

Each fit and analysis has a package of its name, and `jobs` holds what they share. `simulator` makes a farm, and
`problems` a trial of the alerts on one. `refitting` runs the fits on a schedule.
"""
