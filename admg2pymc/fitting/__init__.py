"""The posterior of one graph's model: its trace, its predictions and its hidden causes."""
