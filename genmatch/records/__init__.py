"""Results as plain JSON, from which they are rebuilt without searching again."""
