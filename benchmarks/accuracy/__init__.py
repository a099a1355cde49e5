"""Accuracy of the effect, on simulated studies whose truth is known."""
