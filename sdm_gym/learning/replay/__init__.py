"""The default agents' learning rule."""
