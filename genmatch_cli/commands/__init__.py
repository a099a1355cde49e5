"""What each command does. These are imported late, so that `--help` is quick."""
