"""From the rules' alerts to incidents, and from incidents to the people and systems that are told of them.

`grouping`, `planning` and `quiet` decide, with no clock and no I/O. `ledger`, `outbox` and `inbox` keep and
read the SQLite file, `following` and `courier` do the service's work, and `channels` holds the ways to send.
"""
