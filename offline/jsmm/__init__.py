"""`fit jsmm`: from tracks or captures, traits and a phylogeny to a posterior and its report."""
