"""PyMC models of a plan, and the step methods that sample them."""
