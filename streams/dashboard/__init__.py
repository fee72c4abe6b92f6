"""The dashboard: its pages in `static/`, and the JSON routes and queries behind them.

Queries read results only through a `View`, which applies the token's herds, delay and coarse positions.
`stored` caches the files' columns. `positions`, `herds`, `animals` and `health` answer for a page each, from the
arrays of `hour_grid` and `measures`, in the types of `replies`. `routes`, `forms`, `files` and `sign_in` are HTTP.
"""
