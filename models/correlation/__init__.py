"""Movement correlation (Calabrese et al. 2018): its sums and indices, rolling or cut into regimes."""
