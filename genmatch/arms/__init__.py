"""Treatments with three or more arms, each matched to one target."""
