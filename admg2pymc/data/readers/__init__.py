"""Reads tables from files."""
