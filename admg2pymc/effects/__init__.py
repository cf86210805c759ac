"""Bounds, intervals and posteriors of interventional and counterfactual quantities."""
