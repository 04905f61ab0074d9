"""The base of all settings: each field holds its default, range and help text."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from napari_coseg._base.errors import InputError

Engine = Literal["numba", "pymaxflow"]
Rounding = Literal["tight", "independent"]
Function = TypeVar("Function", bound=Callable[..., Any])


def option(
    default: Any,
    label: str,
    help: str,
    *,
    basic: bool = False,
    solver: bool = False,
    **limits: Any,
) -> Any:
    """A field. `basic` ones show outside Advanced; `solver` ones in a group of their own."""
    extra: dict[str, Any] = {"basic": basic, "solver": solver}
    return Field(default, title=label, description=help, json_schema_extra=extra, **limits)


class Options(BaseModel):
    """Validated, immutable settings. A bad value raises `InputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    #: Where there is a `task` to choose: the options that each one takes.
    by_task: ClassVar[dict[str, Any]] = {}

    engine: Engine = option(
        "numba",
        "Cut engine",
        "The minimum-cut code. PyMaxflow is the slower reference.",
        solver=True,
    )

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(" ".join(map(self._explain, error.errors()))) from None

    @classmethod
    def _explain(cls, problem: Any) -> str:
        name = problem["loc"][0] if problem["loc"] else "set"
        if problem["type"] == "extra_forbidden":
            return f"There is no option {name!r}; choose from {', '.join(cls.model_fields)}."
        return f"Option {name} cannot be {problem['input']!r}. {problem['msg']}."

    @classmethod
    def tasks_of(cls, name: str) -> list[str]:
        """The tasks that an option affects; none if it is for all of them."""
        tasks = [task for task, own in cls.by_task.items() if name in own.model_fields]
        return tasks if len(tasks) < len(cls.by_task) else []

    @property
    def holds_gil(self) -> bool:
        """Whether the run uses a library that would freeze a window in the same process."""
        return self.engine == "pymaxflow"

    def updated(self, **changes: Any) -> Self:
        return type(self)(**{**self.model_dump(), **changes}) if changes else self


def lists_options(options: type[Options]) -> Callable[[Function], Function]:
    """Adds each option, with its default and help, to a function's docstring."""
    lines = ["Other Parameters", "----------------"]
    for name, field in options.model_fields.items():
        choices = ", ".join(map(repr, get_args(field.annotation)))
        kind = f"{{{choices}}}" if choices else getattr(field.annotation, "__name__", "")
        lines.append(f"{name} : {kind}, default {field.default!r}")
        lines.append(textwrap.indent(textwrap.fill(field.description or "", 88), "    "))

    def document(function: Function) -> Function:
        before, returns, after = inspect.cleandoc(function.__doc__ or "").partition("Returns\n---")
        function.__doc__ = before + "\n".join(lines) + "\n\n" + returns + after
        return function

    return document
