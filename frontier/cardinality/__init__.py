"""The largest sample whose gaps in means or in distribution functions are within a tolerance."""
