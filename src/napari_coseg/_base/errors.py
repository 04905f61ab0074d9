"""The failures that callers can tell apart."""


class InputError(ValueError):
    """Bad input. The message names the input, the mismatch and the remedy."""


class TooLargeError(InputError):
    """Work that is refused before it starts, because it passes a stated limit or cannot fit."""


class Cancelled(Exception):
    """The run was stopped through its `Progress`."""


def shape_text(shape: tuple[int, ...]) -> str:
    """A shape as messages spell it: 64×64."""
    return "×".join(map(str, shape))
