"""Effects as means of a score for each row, where covariates or a continuous outcome leave no table to count."""
