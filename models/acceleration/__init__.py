"""Raw acceleration into 3 s windows, their checks and the kernels behind their features."""
