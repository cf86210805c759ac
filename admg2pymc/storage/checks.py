"""The record of a check."""

from admg2pymc.storage.values import Kind

KINDS: dict[str, Kind] = {}
