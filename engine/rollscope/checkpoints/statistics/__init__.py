"""Means and variances that normalised a policy's observations in training, whatever its format."""
