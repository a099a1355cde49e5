"""Frontiers that need an optimiser: the search's own measures, energy, and all weighted forms."""
