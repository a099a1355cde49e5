"""The matching designs, a module for each family."""
