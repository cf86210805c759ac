"""Import from `admg2pymc.compiler.expansion`."""

from admg2pymc.compiler.expansion import *  # noqa: F403
