"""Checks of scalar parameters, with messages that name them."""

import math
from numbers import Integral, Real


def as_integer(value: object, name: str, *, least: int, most: int = 2**63 - 1) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = int(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    if number > most:
        raise ValueError(f"{name} must be at most {most:,}, not {number:,}")
    return number


def as_number(
    value: object, name: str, *, least: float = -math.inf, allow_infinite: bool = False
) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    try:
        number = float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float") from None
    if math.isnan(number) or (math.isinf(number) and not allow_infinite):
        raise ValueError(f"{name} must not be {number}")
    if number < least:
        raise ValueError(f"{name} must be at least {least:g}, not {number:g}")
    return number


def as_share(value: object, name: str) -> float:
    number = as_number(value, name)
    if not 0 < number <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1, not {number:g}")
    return number


def as_seed(seed: object) -> int:
    return as_integer(seed, "seed", least=0, most=2**64 - 1)
