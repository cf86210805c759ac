"""A module for each command. Its `run` reads the inputs, makes one library call and lays out the result."""
