"""The record of an effect."""

from admg2pymc.storage.values import Kind

KINDS: dict[str, Kind] = {}
