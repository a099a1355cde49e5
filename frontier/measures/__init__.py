"""The measures that have a frontier."""
