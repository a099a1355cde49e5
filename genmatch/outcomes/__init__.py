"""Several outcomes, subgroups, time to event and imputed data, on the one estimator."""
