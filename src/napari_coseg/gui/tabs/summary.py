"""What a result says, in words."""

from __future__ import annotations

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_coseg.coseg.result import CosegResult
from napari_coseg.coseg.summary import GAP_MEANS, INCONSISTENT_MEANS, size_text
from napari_coseg.gui.controls.forms import folded, paragraph, tip
from napari_coseg.results.tables import amount_text


class Summary(QWidget):
    """The findings and all that qualifies them up front, and what they mean folded away."""

    def __init__(self) -> None:
        super().__init__()
        self._findings, self._taken_for, self._notes = (
            paragraph(bold=True),
            paragraph(),
            paragraph(),
        )
        self._inconsistent, self.details = paragraph(), paragraph()
        self._notes.setStyleSheet("border-left: 3px solid #E69F00; padding-left: 2px")
        self._taken_for.setToolTip(tip("If that is wrong, set Anatomy or Contrast under Advanced."))
        self._up_front = self._findings, self._taken_for, self._notes, self._inconsistent
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 4, 0, 0)
        layout.setSpacing(4)
        for part in (*self._up_front, folded("Details", self.details)):
            layout.addWidget(part)
        self.hide()

    def text(self) -> str:
        """All that shows while the details are folded."""
        return "\n".join(filter(None, (part.text() for part in self._up_front)))

    def show_result(self, result: CosegResult | None, findings: str) -> None:
        texts = _texts(result, findings) if result else [""] * 5
        for part, text in zip((*self._up_front, self.details), texts):
            part.setText(text)
            part.setHidden(not text)
        self.setHidden(result is None)


def _texts(result: CosegResult, findings: str) -> list[str]:
    share = f"{result.inconsistent_share:.1%}"
    energy = f"Energy {amount_text(result.energy)}, gap {result.gap:.2%}."
    return [
        "\n".join([findings, *_class_lines(result)]) + "\nWith your corrections." * result.edited,
        _taken_for(result),
        "\n".join(result.notes),
        f"Inconsistent, in yellow: {share}. Check the outline there." * (share != "0.0%"),
        f"{INCONSISTENT_MEANS}\n{energy} {GAP_MEANS}",
    ]


def _class_lines(result: CosegResult) -> list[str]:
    return [
        f"{role}, {name}: {size_text(size, scan)}"
        for number, (role, scan) in enumerate(zip(result.words.scans, result.case.scans), 1)
        for name, size in result.class_sizes(number).items()
    ]


def _taken_for(result: CosegResult) -> str:
    first, second = result.taken_for
    if first and first == second:
        return f"Both taken for: {first}"
    kinds = zip(result.words.scans, result.taken_for)
    return "\n".join(f"{role} taken for: {kind}" for role, kind in kinds if kind)
