"""Flexible regressions on the covariates, of an outcome or of the treatment."""
