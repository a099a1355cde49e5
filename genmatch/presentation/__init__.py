"""Plots and tables of results. Users' names and labels stay text in all of them."""
