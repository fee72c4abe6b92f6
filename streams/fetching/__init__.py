"""Sources that the service fetches on a schedule.

Each kind of source has a file with `tasks(source, job)`. `schedule` runs those, `job` is what they are given,
`ledger` keeps what has been taken, and `download` and `new_lines` help them.
"""
