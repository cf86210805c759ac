"""Names that PyMC, ArviZ and netCDF all keep."""

from __future__ import annotations

import re
from collections.abc import Hashable

LOGLIK = "loglik"
POTENTIAL = "tempered_loglik"
PROBABILITY = "probability"
CELL = "cell"
_RESERVED = {"", "chain", "draw", "sample", LOGLIK, POTENTIAL, PROBABILITY, CELL}
# "/" and "::" mark nested groups, a final "__" marks a transformed variable, matplotlib typesets "$...$",
# and we build names with "(,)".
_UNSAFE = re.compile(r'[%/:$(),"\\\x00-\x1f]|_(?=_\Z)|\A\s|\s\Z')


def safe_name(name: Hashable) -> str:
    """A variable's name in a form that is safe for a PyMC variable. Different names stay different.

    >>> safe_name("mg/dL"), safe_name("chain"), safe_name("größe")
    ('mg%2FdL', 'chain%', 'größe')
    """
    text = str(name)
    return f"{text}%" if text in _RESERVED else _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", text)


def name_of(role: str, *variables: str) -> str:
    """Such as "theta(X,Y)"."""
    return f"{role}({','.join(map(safe_name, variables))})"
