"""What the clinic's formats say of a label."""

from typing import NamedTuple


class Segment(NamedTuple):
    """A label's name, its 8-bit RGB colour, and its SNOMED CT code with that code's meaning."""

    name: str
    colour: tuple[int, int, int]
    snomed: tuple[str, str] = ("52988006", "Lesion")
