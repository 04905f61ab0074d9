"""The one pipeline: a case in, what its images share and what is left over out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_coseg._base.cache import Cache
from napari_coseg._base.errors import InputError
from napari_coseg._base.memory import require_memory
from napari_coseg._base.options import lists_options
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import Case
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.corrections import Corrections
from napari_coseg.coseg.final_labels import Labels, final_labels
from napari_coseg.coseg.options import CosegOptions, TaskName
from napari_coseg.coseg.outlines import with_outline
from napari_coseg.coseg.result import CosegResult, array_pair, as_pair
from napari_coseg.coseg.solver import solve_with_options
from napari_coseg.coseg.standardise import standardise
from napari_coseg.coseg.task import Outcome, Task
from napari_coseg.coseg.tasks import TASKS
from napari_coseg.pair.solution import Certificate


@lists_options(CosegOptions)
def cosegment(
    image1: Any,
    image2: Any = None,
    task: TaskName | None = None,
    masks: Sequence[Any] | None = None,
    seeds: Sequence[Any] | None = None,
    spacing: Sequence[Any] | None = None,
    channel_axis: int | None = None,
    *,
    features: Sequence[Any] | None = None,
    references: Any = (),
    corrections: Sequence[Corrections | None] | None = None,
    outlines: Sequence[Any] | None = None,
    model: Any = None,
    options: CosegOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> CosegResult:
    """Split two images into what they share (foreground) and the rest (residual).

    Parameters
    ----------
    image1, image2
        Both 2D or both 3D, of any shapes. Each is an array, a Scan, a path or a napari layer, or a
        list of those on one grid, as its channels. For lesions in a brain, `image1` is enough.
    task
        "differences" (the default): what does one scan have that the other lacks?
        "change": what appeared or vanished between two visits?
        "object": where is the thing that both images show?
    masks
        For each image, the pixels to analyse (non-zero), or None for an automatic mask.
    seeds
        For each image, labels that are hard constraints: 1 foreground (normal tissue, or the
        object), 2 background (a lesion, or not the object), 0 free.
    spacing
        For each image, the pixel size along each axis, if the image does not carry its own.
    channel_axis
        The axis that holds channels, in arrays that have one.
    features
        For each image, a further image or list of images on its grid, compared like channels.
    references
        For "differences": more normal scans, as a list or a folder, pooled with `image2`.
    corrections
        An earlier result's `corrections`, to be kept in this one.
    outlines
        For each image, another tool's mask to start from. It takes the place of our findings,
        `seeds` correct it, and `suggestions` lists where we differ.
    model
        An `ObjectModel` to find its object with. Its options, and the task, are then the defaults.
    options, **option_changes
        A `CosegOptions`, and changes to it by name, such as `look_for="brighter"`.
    progress
        Reports progress, and cancels the run.

    Returns
    -------
    CosegResult
        `foreground`, `residual`, `inconsistent` and `score`, each a pair of arrays.

    Raises
    ------
    InputError
        For bad input; `TooLargeError` if the run would not fit in memory.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair
    >>> patient, healthy, lesion = brain_phantom_pair((54, 64, 48))
    >>> result = cosegment(patient, healthy)
    >>> bool(result.residual[0][lesion].mean() > 0.7)
    True
    """
    if task is not None:
        option_changes["task"] = task
    options = _options_for(model, options).updated(**option_changes)
    progress = progress or Progress()
    progress.report(0.0, "Reading the images")
    case = Case.read(
        image1,
        image2,
        masks,
        seeds,
        spacing,
        channel_axis,
        features=features,
        references=references,
        corrections=corrections,
        outlines=outlines,
        model=model,
        progress=progress,
    )
    return Session(case).run(options, progress=progress)


class Session:
    """A case, kept prepared so that runs with other strokes or options are quick.

    Parameters
    ----------
    image1, *more, **inputs
        A `Case`, or the arguments of `Case.read`.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair
    >>> patient, healthy, _ = brain_phantom_pair((54, 64, 48))
    >>> session = Session(patient, healthy)
    >>> usual, keen = session.run(), session.run(CosegOptions(sensitivity=2))
    """

    def __init__(self, image1: Any, *more: Any, **inputs: Any) -> None:
        self.case = image1 if isinstance(image1, Case) else Case.read(image1, *more, **inputs)
        self._memo = Cache()

    def run(
        self,
        options: CosegOptions | None = None,
        seeds: Sequence[Any] | None = None,
        progress: Progress | None = None,
        corrections: Sequence[Corrections | None] | None = None,
    ) -> CosegResult:
        """Run the task that `options` names. `seeds` and `corrections` replace the case's own."""
        options, progress = _options_for(self.case.model, options), progress or Progress()
        task = TASKS[options.task]
        case = self.case if seeds is None else self.case.with_seeds(seeds)
        _check_inputs_taken(task, case)

        subjects, references = self._memo.get("inputs", None, lambda: standardise(case, progress))
        strokes = tuple(each.take(given.seeds) for each, given in zip(subjects, case.subjects))
        settings = task.name, *(getattr(options, name) for name in task.prepared_by)
        memo = self._memo.get("task", settings, Cache)
        comparison = Comparison(subjects, strokes, references, options, memo, progress, case.model)

        def stage(start: float, end: float) -> Comparison:
            return replace(comparison, progress=progress.span(start, end))

        def prepare() -> Any:
            pixels = sum(subject.values[0].size for subject in subjects)
            require_memory(task.memory(comparison), f"Comparing {pixels:,} pixels")
            return task.prepare(stage(0.05, 0.55))

        prepared = memo.get("prepared", None, prepare)
        problem = task.energy(prepared, stage(0.55, 0.65))
        posed = problem.energy, problem.options or options
        solution = memo.get(
            "solution", posed, lambda: solve_with_options(*posed, progress.span(0.65, 0.85))
        )
        outcome = task.refine(prepared, problem, solution, stage(0.85, 0.98))
        result = _result_of(task, case, comparison, outcome, solution)
        progress.report(1.0, "Done")
        kept = [subject.corrections for subject in case.subjects]
        return result.with_earlier(kept if corrections is None else corrections)


def _options_for(model: Any, given: CosegOptions | None) -> CosegOptions:
    return given or getattr(model, "options", None) or CosegOptions()


def _check_inputs_taken(task: Task[Any, Any], case: Case) -> None:
    if case.model is not None and not task.finds_foreground:
        raise InputError(f"The {task.name} task takes no model. Choose the object task.")
    if len(case.subjects) == 1 and not task.takes_one_scan:
        raise InputError(f"The {task.name} task compares two images. Give a second image.")
    if case.references and not task.takes_references:
        raise InputError(
            f"The {task.name} task compares two images only. Leave the references out."
        )


def _result_of(
    task: Task[Any, Any], case: Case, comparison: Comparison, outcome: Outcome, solved: Certificate
) -> CosegResult:
    """The outcome, back on the grids that the scans came on."""
    subjects = comparison.subjects

    def back(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        return array_pair([subject.put_back(each) for subject, each in zip(subjects, arrays)])

    def labels_of(index: int) -> Labels:
        own = final_labels(task, comparison, outcome, index)
        outline = subjects[index].take(case.subjects[index].outline)
        return own if outline is None else with_outline(task, comparison, index, own, outline)

    masks, foreground, inconsistent, score = zip(*comparison.on_each(labels_of))
    to_atlas = [
        None if matrix is None else matrix @ subject.from_scan
        for subject, matrix in zip(subjects, outcome.to_atlas)
    ]
    motion = outcome.motion
    if motion is not None:
        motion = np.linalg.solve(subjects[1].from_scan, motion @ subjects[0].from_scan)
    inputs: list[Any] = [*case.subjects, *subjects, *comparison.references]
    return CosegResult(
        foreground=back(foreground),
        residual=back([mask ^ labels for mask, labels in zip(masks, foreground)]),
        inconsistent=back(inconsistent),
        masks=back(masks),
        score=back(score),
        case=case.with_corrections(None),
        options=comparison.options,
        histograms=outcome.histograms,
        taken_for=as_pair(outcome.taken_for[: len(subjects)], ""),
        to_atlas=as_pair(to_atlas, None),
        quality=as_pair(outcome.quality, None),
        non_finite=as_pair([subject.non_finite for subject in subjects], 0),
        aligned=None if outcome.aligned is None else back(outcome.aligned),
        motion=motion,
        classes=None if outcome.classes is None else back(outcome.classes),
        class_names=case.model.names if case.model else (),
        object_size=as_pair(outcome.object_size[: len(subjects)], None),
        doubt=as_pair(outcome.doubt[: len(subjects)], 0.0),
        lambda_curve=outcome.lambda_curve,
        notes=(*(note for each in inputs for note in each.notes), *outcome.notes),
        energy=solved.energy,
        lower_bound=solved.lower_bound,
        roof_bound=solved.roof_bound,
        roof_exact=solved.roof_exact,
    )
