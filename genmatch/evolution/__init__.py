"""The genetic search for metric weights."""
