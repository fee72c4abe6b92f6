"""Step selection: steps and their alternatives, what is measured on them, and the fits. See docs/steps.md."""
