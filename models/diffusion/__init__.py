"""Diffusion with habitat preference and mortality, seen through traps. See docs/diffusion.md.

`mesh` and `meshing` make the landscape, `stepping` moves densities over it, and `trapping` lets the traps act.
`likelihood` is exact, and `table` stands in for it in the sampler. It needs the bayes extra.
"""
