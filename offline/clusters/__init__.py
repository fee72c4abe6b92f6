"""The job that clusters animals by the sites that they use: its inputs, its findings and its report."""
