"""Format numbers and lists for messages and reports."""

import math
from collections.abc import Iterable, Sequence


def format_si_number(number: float) -> str:
    """Format a number with three significant digits and an SI prefix.

    >>> format_si_number(12_345_678), format_si_number(999.7), format_si_number(0)
    ('12.3 M', '1 k', '0 ')
    """
    number = float(f"{number:.3g}")
    power = min(int(math.log10(max(number, 1)) // 3), 5)
    return f"{number / 1000**power:.3g} {['', 'k', 'M', 'G', 'T', 'P'][power]}"


def format_duration(seconds: float) -> str:
    """Format a duration in seconds, minutes, hours or days.

    >>> format_duration(0.34), format_duration(200), format_duration(9e5)
    ('0.3 s', '3.3 min', '10.4 days')
    """
    for unit, unit_seconds, max_value in (("s", 1, 90), ("min", 60, 90), ("h", 3600, 48)):
        if seconds < unit_seconds * max_value:
            return f"{seconds / unit_seconds:.1f} {unit}"
    return f"{seconds / 86400:,.1f} days"


def format_percent(fraction: float, extra_digits: int = 0) -> str:
    """Format a fraction as a percentage. It is shown as 0% or 100% only if it is within 1e-14 of that.

    >>> format_percent(0.12345), format_percent(3.2e-7), format_percent(0.99999), format_percent(1)
    ('12.3%', '0.000032%', '99.999%', '100%')
    """
    distance = min(abs(fraction), abs(1 - fraction))
    decimal_count = extra_digits
    if distance >= 1e-14:
        exponent = math.floor(math.log10(distance * 1.000001))
        decimal_count += max(1, (0 if fraction < 0.5 else -2) - exponent)
    text = f"{100 * fraction:.{decimal_count}f}"
    return (text.rstrip("0").rstrip(".") if decimal_count else text) + "%"


def format_plain_number(value: float, extra_digits: int = 0) -> str:
    """Format a number with 4 + `extra_digits` significant digits, or with its integer part if that is longer.

    >>> format_plain_number(3.14159), format_plain_number(123456.7), format_plain_number(2e-9)
    ('3.142', '123,457', '2e-09')
    """
    return f"{value:,.0f}" if 10 ** (3 + extra_digits) <= abs(value) < 1e15 else f"{value:,.{4 + extra_digits}g}"


def pluralize(count: float, noun: str) -> str:
    """Format a count with its noun, such as "1 row" or "2,000 rows".

    Parameters
    ----------
    count : int or float
    noun : str
        The singular form.

    Returns
    -------
    str
    """
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def join_with_and(parts: Sequence[str]) -> str:
    """Join items with commas and a final "and".

    >>> join_with_and(["a"]), join_with_and(["a", "b", "c"])
    ('a', 'a, b and c')
    """
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def format_number_ranges(noun: str, numbers: Iterable[int], max_ranges: int = 12) -> str:
    """Format a noun with a list of numbers. Consecutive numbers form a range, and at most `max_ranges` are shown.

    >>> format_number_ranges("setting", [4])
    'setting 4'
    >>> format_number_ranges("setting", [0, 1, 2, 3, 7, 9])
    'settings 0 to 3, 7 and 9'
    >>> format_number_ranges("run", [1, 3, 5, 6, 7], 2)
    'runs 1, 3 and 3 more'
    """
    sorted_numbers = sorted(set(numbers))
    ranges: list[list[int]] = []
    for number in sorted_numbers:
        if ranges and ranges[-1][-1] == number - 1:
            ranges[-1].append(number)
        else:
            ranges.append([number])
    parts: list[str] = []
    for members in ranges[:max_ranges]:
        parts += [f"{members[0]} to {members[-1]}"] if len(members) > 2 else map(str, members)
    if omitted_count := sum(map(len, ranges[max_ranges:])):
        parts.append(f"{omitted_count:,} more")
    return f"{noun}{'' if len(sorted_numbers) == 1 else 's'} {join_with_and(parts)}"
