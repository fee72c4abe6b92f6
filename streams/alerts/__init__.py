"""Alerts from a herd's results. Nothing here reads a clock or a file; `incidents/` decides who is told.

`watch` drives the rules over a `history` of `feeds`, shows them a `scene` with its `cast`, and keeps their
alerts in a `book`. `rule` says what a rule is, `rules/` holds one a file, and `story` words an alert. The other
modules are what several rules share.
"""
