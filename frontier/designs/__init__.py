"""Samples on a frontier that are designs in their own right."""
