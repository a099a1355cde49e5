"""Re-choosing the partners of a matching, to improve its balance."""
