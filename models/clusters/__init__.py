"""The maths of groups that use the same sites (Valle et al. 2017). See docs/clusters.md.

Counts: `occasions`, `visits`, `sums`. The mixture: `model`. `fitting` runs the `sampler` with its `moves`, or the
`variational` fit, from a `search` under a prior from `tuning` and `continuum`. What follows from a fit: `labels`,
`profiles`, and one animal's `membership`.
"""
