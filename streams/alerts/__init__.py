"""Alerts: the watch over a herd's results, the history and baselines that rules share, and `rules/`."""
