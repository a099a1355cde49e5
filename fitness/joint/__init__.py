"""Statistics of the covariates' joint distribution, which the frontiers use."""
