"""Streaming biologging."""
