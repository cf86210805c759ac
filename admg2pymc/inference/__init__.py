"""The engines: one plan in, numbers or draws out."""
