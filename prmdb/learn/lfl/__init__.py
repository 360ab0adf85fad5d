"""Training of the latent feature log-linear model."""
