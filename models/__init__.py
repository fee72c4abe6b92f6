"""The maths: arrays in, arrays out. No files, clock, network or Faust."""
