"""The dashboard: its pages in `static/`, and the JSON routes and queries behind them.

Queries read results only through a `View`, which applies the token's herds, delay and coarse positions.
"""
