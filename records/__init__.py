"""What is stored and sent: observations, file readers, site settings, the store and the registry."""
