"""Saves results, and loads them in any later release. docs/saving.md defines the format."""
