"""What tables call a scan's channels."""

from __future__ import annotations

import re

from napari_coseg.scan.scan import Scan


def channel_names(scan: Scan) -> list[str]:
    """As they stand in column names: "intensity" for a lone channel, else "dapi" or "channel_0"."""
    count = len(scan.channels)
    if count == 1:
        return ["intensity"]
    given = ("red", "green", "blue") if scan.rgb else scan.channel_names or _names_of_parts(scan)
    names = [re.sub(r"\W+", "_", name).strip("_").lower() for name in given]
    usable = len({*names} - {"", "intensity"}) == len(names) == count
    return names if usable else [f"channel_{n}" for n in range(count)]


def _names_of_parts(scan: Scan) -> list[str]:
    """The one word in which stacked files differ. What they share may be the patient's name."""
    words = [re.findall(r"[^\W_]+", part.name) for part in scan.origin.parts]
    if scan.origin.dicom or len({*map(len, words)}) != 1:
        return []
    differing = [list(column) for column in zip(*words) if len({*column}) > 1]
    return differing[0] if len(differing) == 1 else []
