"""What a model's options may be."""

import inspect
import math
import re
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

from vegcube.cube.errors import InputError


class Rule(NamedTuple):
    wanted: str  # Follows "must be".
    allows: Callable[[Any], Any]


def whole(least: int, most: float = math.inf) -> Rule:
    return Rule(
        f"a whole number from {least}" + (f" to {most}" if most < math.inf else ""),
        lambda value: isinstance(value, Integral) and least <= int(value) <= most,
    )


def number(wanted: str, allows: Callable[[float], bool]) -> Rule:
    return Rule(wanted, lambda value: isinstance(value, Real) and allows(float(value)))


def text(wanted: str, pattern: str) -> Rule:
    return Rule(wanted, lambda value: re.fullmatch(pattern, str(value), re.IGNORECASE))


COUNT = whole(1)
POSITIVE = number("above 0", lambda value: 0 < value < math.inf)
SHARE = number("a share between 0 and 1, such as 0.8", lambda value: 0 < value < 1)
SHARE_OR_ZERO = number("a share from 0 to under 1, such as 0.2", lambda value: 0 <= value < 1)


def check_options(model: Any, **rules: Rule) -> None:
    """Refuse the first option that breaks its rule. None passes where it is the default."""
    defaults = inspect.signature(type(model)).parameters
    for name, (wanted, allows) in rules.items():
        value = getattr(model, name)
        unset = value is None and defaults[name].default is None
        if not (unset or allows(value)):
            raise InputError(f"{name} must be {wanted}, not {value!r}.")
