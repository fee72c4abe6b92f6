"""Groups of animals that use the same sites (Valle et al. 2017): the model, its two fits, and what follows."""
