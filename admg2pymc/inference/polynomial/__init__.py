"""Programs over all the components of a graph at once, which selection, latent variables and assumptions tie."""
