"""The step-selection job: from fixes and habitat files to tables, a report and a model for the stream."""
