"""Saves results, and loads them in any later release. docs/formats.md defines the format."""
