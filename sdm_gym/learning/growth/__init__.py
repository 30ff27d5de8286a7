"""How the default agents come by their banks."""
