"""Classifying windows: what a classifier sees, how it is fitted and scored, and the label-free states."""
