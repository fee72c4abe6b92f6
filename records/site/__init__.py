"""The site file: `settings` loads it, and each other module declares and checks one of its sections."""
