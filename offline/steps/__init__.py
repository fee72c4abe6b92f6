"""`fit steps`, from fixes and habitat files to a report and a model for the stream; and `select`, in `resampling`.

`job` runs the rest in turn. `preparing` makes a `study` from `herds`, `drawing`, `habitat` and `design`.
`estimates`, `comparing`, `context` and `stream_model` fit it, into `findings`. The rest are the report's parts.
"""
