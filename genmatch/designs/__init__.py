"""The matching designs, a module each."""
