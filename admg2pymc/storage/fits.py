"""The record of a fit."""

from admg2pymc.storage.values import Kind

KINDS: dict[str, Kind] = {}
