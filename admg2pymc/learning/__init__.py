"""Covariates, and what is learnt from them out of fold."""
