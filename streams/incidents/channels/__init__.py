"""The ways of sending a message: a file for each kind of recipient, as `sending.Channel` says.

`posting` and `wording` are what they share. Secrets are read at every attempt, so they can be changed.
"""
