"""The HTTP service: its routes, who may use them, and their limits. The dashboard and incidents bring their own."""
