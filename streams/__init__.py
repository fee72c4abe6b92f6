"""The live side: the engine, recomputation, the log, Faust agents, ingest and the web service.

`service` starts them together. The other modules here are small tools that several packages share.
"""
