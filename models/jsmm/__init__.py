"""Joint species movement models: the hierarchy, its sampler and the redistribution kernel. See docs/jsmm.md."""
