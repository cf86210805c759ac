"""The prior over graphs."""
