"""Estimating a measured variable, such as biomass, from a herd's hours: fitted offline, or learnt online."""
