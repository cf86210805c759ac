"""Import from `admg2pymc.compiler.queries`."""

from admg2pymc.compiler.queries import *  # noqa: F403
