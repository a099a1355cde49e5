"""The `genmatch` command."""
