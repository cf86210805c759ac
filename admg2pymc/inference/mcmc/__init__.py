"""The compiled sampler of a component's weights and tables."""
