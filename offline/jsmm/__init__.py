"""`fit jsmm`: from tracks or captures, traits and a phylogeny to a posterior and its report.

Each kind of data becomes a `study.Study`: in `track_study`, `captures` or `own_study`. `fitting` does the rest.
"""
