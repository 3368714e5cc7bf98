"""The text that Compose makes of a YAML scalar without quotes: `010` is 8, and `1.0` is 1."""

import re

_WORDS = {
    **dict.fromkeys(("True", "TRUE"), "true"),
    **dict.fromkeys(("False", "FALSE"), "false"),
    "-0": "-0",
}
_INTEGER = r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9][0-9]{0,19})"
_FLOAT = r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
_TIME = r"(\d{4})-(\d\d?)-(\d\d?)(?:([Tt ])(\d\d?):(\d\d?):(\d\d?)(\.\d+)?(Z|[-+]\d\d:\d\d)?)?"


def plain_text(written: str) -> str:
    if written in _WORDS:
        return _WORDS[written]
    if not written.startswith(tuple("+-.0123456789")) or ":" in written[:6]:
        return written
    digits = written.replace("_", "")
    if re.fullmatch(_INTEGER, digits):
        is_octal = digits.lstrip("+-").startswith("0") and digits.lstrip("+-").isdigit()
        number = int(digits, 8 if is_octal else 0)
        if -(2**63) <= number < 2**64:
            return str(number)
    if re.fullmatch(_FLOAT, digits) and abs(float(digits)) != float("inf"):
        return _float_text(float(digits))
    if written[4:5] == "-" and (time := re.fullmatch(_TIME, written, re.ASCII)):
        return _time_text(time)
    return written


def _float_text(number: float) -> str:
    """As Go prints it: the fewest digits that identify it, with an exponent from a million up."""
    if number == 0 or 1e-4 <= abs(number) < 1e6:
        return repr(number).removesuffix(".0")
    spellings = (f"{number:.{digits}e}" for digits in range(17))
    return next(text for text in spellings if float(text) == number)


def _time_text(time: re.Match[str]) -> str:
    from datetime import datetime

    separator, fraction, zone = time[4], time[8] or "", time[9]
    if bool(zone) != (separator in ("T", "t")):
        return time[0]
    year, month, day, hour, minute, second = (int(time[n] or 0) for n in (1, 2, 3, 5, 6, 7))
    try:
        moment = datetime(year, month, day, hour, minute, second)
    except ValueError:
        return time[0]
    offset = "+0000 UTC" if zone in (None, "Z") else f"{zone} {zone}".replace(":", "")
    return f"{moment}{fraction[:10].rstrip('0').rstrip('.')} {offset}"
