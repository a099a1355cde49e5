"""Monte Carlo studies of balance measures."""
