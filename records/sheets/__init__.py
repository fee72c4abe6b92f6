"""Tables that hold no observations: deployments, observers' sheets, counts, traits and phylogenies."""
