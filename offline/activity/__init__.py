"""Fitting an activity classifier: its labels, its windows, its search and scores, and its report."""
