"""How far each claim of a graph can fail before the answer changes."""
