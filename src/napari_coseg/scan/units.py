"""Units of length, however files and layers spell them."""

METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "µm": 1e-6, "nm": 1e-9, "Å": 1e-10, "pm": 1e-12}

_PREFIXES = {"": "m", "centi": "cm", "milli": "mm", "micro": "µm", "nano": "nm", "pico": "pm"}
_SPELLINGS = {
    **{prefix + end: unit for prefix, unit in _PREFIXES.items() for end in ("meter", "metre")},
    **dict.fromkeys(("um", "micron", "\\u00b5m", "\N{GREEK SMALL LETTER MU}m"), "µm"),
    **dict.fromkeys(("angstrom", "\\u00c5"), "Å"),
    **dict.fromkeys(("pixel", "px", "dimensionless", "none"), "px"),
}


def unit_symbol(text: object) -> str:
    """The key in `METRES`, or "px" for pixels. Anything else comes back as it is."""
    return _SPELLINGS.get(str(text).lower().removesuffix("s"), str(text))


def factor(unit: str, target: str) -> float:
    """What turns a length in `unit` into one in `target`; 1 unless both are known."""
    return METRES[unit] / METRES[target] if {unit, target} <= METRES.keys() else 1.0


def size_unit(unit: str, ndim: int) -> str:
    """The unit of an area or volume: "mm³", "µm²", "px²"."""
    return unit + "²³"[ndim - 2]
