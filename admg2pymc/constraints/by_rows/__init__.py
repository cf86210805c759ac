"""The tests of a graph given covariates, which read the rows and not just their counts."""
