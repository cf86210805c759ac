"""Import from `admg2pymc.compiler.expressions`."""

from admg2pymc.compiler.expressions import *  # noqa: F403
