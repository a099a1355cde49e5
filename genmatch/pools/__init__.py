"""Pools of possible controls that are too large for memory."""
