"""The search by WBIC, for a few variables."""
