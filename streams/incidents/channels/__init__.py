"""The ways of sending a message, one file each. Secrets are read at every attempt, so they can be changed."""
