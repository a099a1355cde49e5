"""Shortlisting neighbours on an NVIDIA GPU. It needs the `cuda` extra."""
