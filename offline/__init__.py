"""Jobs that run beside the stream: file processing, model fitting and the simulator."""
