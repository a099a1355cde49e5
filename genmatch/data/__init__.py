"""From a user's DataFrame to checked, finite arrays."""
