"""Learning, from arrays to arrays. Nothing here knows of envs, SB3 or files."""
