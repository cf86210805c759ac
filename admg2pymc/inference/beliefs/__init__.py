"""Turns draws under the default prior into draws under beliefs about queries."""
