"""The two papers' experiments and their baselines."""
