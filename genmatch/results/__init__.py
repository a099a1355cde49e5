"""A matched sample: its pairs, its weights and its balance."""
