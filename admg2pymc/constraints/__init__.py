"""Whether one graph fits, and which of its constraints the data breaks."""
