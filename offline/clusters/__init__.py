"""`fit clusters`, from counts or tracks to a report and a model for the stream.

`job` runs the rest in turn. `count_columns` and `count_tables`, or `tracks` and `polygons`, make a `study`. Its fit
gives `findings`, with `numbering` and `traits`, and a `stream_model`. `reporting`, `figures` and `maps` show them.
"""
