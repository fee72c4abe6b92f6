"""The maths of step selection. See docs/steps.md.

Steps and their options: `paths`, `alternatives`. What is measured on them: `features`, with `company`, `cover` and
`terrain`, multiplied into `terms`. Fits: `likelihood`, `clogit`, `population`, `lasso`, `importance`. `model`
scores steps with a fit, and `structure` measures the group.
"""
