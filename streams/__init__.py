"""The live side: the engine, recomputation, the log, Faust agents, ingest and the web service."""
