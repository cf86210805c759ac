"""The search by structural EM, for many variables."""
