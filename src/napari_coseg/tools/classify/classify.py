"""Splitting images into classes of similar values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.memory import require_memory
from napari_coseg._base.options import lists_options
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.model.examples import Example
from napari_coseg.coseg.object.model.model import fit_examples
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.result import CosegResult
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.shapes import bounding_box
from napari_coseg.multilabel.minimize import minimize_labels
from napari_coseg.multilabel.solution import Labelling
from napari_coseg.pair.solution import Pair
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.tools.classify.inputs import ClassInput, match_intensities, read_inputs
from napari_coseg.tools.classify.learning import Region, learn
from napari_coseg.tools.classify.mixture import Mixture
from napari_coseg.tools.classify.options import ClassifyOptions
from napari_coseg.tools.classify.result import ClassifyResult
from napari_coseg.tools.common import joint_guarantee, merged_options

Labeller = Callable[[ClassInput, Progress], Labelling]
"""Labels the box around one scan's mask."""

_WEIGHT = 3.0  # shared among the axes, where classes vary by noise alone
_LEAST_NOISE_SHARE = 0.17
_EDGE = 3.0  # in class spreads
_EDGE_WEIGHT = 0.3
_CHUNK = 2**19  # costs between checks for cancellation


@lists_options(ClassifyOptions)
def classify(
    image: Any,
    classes: int | None = None,
    mask: Any = None,
    *,
    seeds: Any = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    options: ClassifyOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> ClassifyResult:
    """Give each pixel one of several classes, such as CSF, grey and white matter.

    Parameters
    ----------
    image
        A 2D or 3D array, Scan, path or napari layer, or a list of those as its channels.
    classes
        How many classes to learn from the image. They are numbered from dark to bright.
    mask
        The pixels to classify. Without one, a constant surround is left out, and in a
        medical MR volume everything but the brain or body.
    seeds
        Strokes to learn the classes from instead: 0 where unpainted, else the class's number.
        They are learned as by `fit_classes`, and painted pixels keep their class.
    spacing, channel_axis
        Override what the input says, as in `as_scan`.
    options, **option_changes
        A `ClassifyOptions`, and any of its fields by name, such as `order="unordered"`.
    progress
        Receives reports, and can cancel the run.

    Returns
    -------
    ClassifyResult
        Its `labels` are 0 outside the mask; `volumes` and `table` measure the classes.

    Examples
    --------
    >>> classify(np.repeat([[10, 50, 90]], 4, axis=0).repeat(2, axis=1)).labels[0].tolist()
    [1, 1, 2, 2, 3, 3]
    """
    options = merged_options(options or ClassifyOptions(), option_changes, classes=classes)
    scan = as_scan(image, spacing=spacing, channel_axis=channel_axis)
    return _classify([scan], [mask], [seeds], options, progress or Progress())[0]


def classify_pair(
    image1: Any,
    image2: Any,
    classes: int | None = None,
    masks: Pair[Any] = (None, None),
    *,
    seeds: Pair[Any] = (None, None),
    spacing: Pair[Sequence[float] | None] = (None, None),
    channel_axis: int | None = None,
    options: ClassifyOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> Pair[ClassifyResult]:
    """`classify` for two scans with one shared set of classes.

    Parameters
    ----------
    image1, image2
        As for `classify`. Their shapes and intensity scales may differ.
    masks, seeds, spacing
        One for each scan. One mask may be empty, and strokes on either scan serve both.
    classes, channel_axis, options, progress, **option_changes
        As for `classify`.

    Returns
    -------
    tuple of ClassifyResult
        One for each scan, in which equal numbers are the same class.

    Examples
    --------
    >>> stripes = np.repeat([[10, 10, 90, 90]], 4, axis=0)
    >>> [each.labels[0].tolist() for each in classify_pair(stripes, stripes[:, ::-1], 2)]
    [[1, 1, 2, 2], [2, 2, 1, 1]]
    """
    options = merged_options(options or ClassifyOptions(), option_changes, classes=classes)
    scans = [
        as_scan(image, spacing=steps, channel_axis=channel_axis, name=f"image {number}")
        for number, image, steps in zip((1, 2), (image1, image2), spacing)
    ]
    first, second = _classify(scans, masks, seeds, options, progress or Progress())
    return first, second


def classify_parts(
    result: CosegResult,
    part: Literal["residual", "foreground"] = "residual",
    classes: int | None = None,
    *,
    seeds: Pair[Any] = (None, None),
    options: ClassifyOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> Pair[ClassifyResult]:
    """`classify_pair` within a cosegmentation's residuals or foregrounds, to split a lesion.

    Parameters
    ----------
    result
        What `cosegment` returned.
    part
        Which of its masks to classify within.
    classes, seeds, options, progress, **option_changes
        As for `classify_pair`.

    Returns
    -------
    tuple of ClassifyResult
        One for each scan. Labels are 0 outside the part.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair, cosegment
    >>> patient, healthy, _ = brain_phantom_pair((96, 112))
    >>> classify_parts(cosegment(patient, healthy), "residual", 2)[0].classes
    (1, 2)
    """
    if part not in ("residual", "foreground"):
        raise InputError(f"There is no part {part!r}; choose residual or foreground.")
    options = merged_options(options or ClassifyOptions(), option_changes, classes=classes)
    masks = getattr(result, part)
    if not any(mask.any() for mask in masks):
        raise InputError(f"Both {part}s are empty, so there is nothing to classify.")
    progress = progress or Progress()
    first, second = _classify(result.scans, masks, seeds, options, progress, result.foreground)
    return first, second


def _classify(
    scans: Sequence[Scan],
    masks: Sequence[Any],
    seeds: Sequence[Any],
    options: ClassifyOptions,
    progress: Progress,
    tissues: Sequence[np.ndarray] = (),
) -> list[ClassifyResult]:
    """`tissues` mark what sets each scan's intensity scale, if that is not its mask."""
    inputs = read_inputs(scans, masks, seeds, options.classes, progress)
    active = [given for given in inputs if given.mask.any()]
    if len(active) == 2 and options.match_intensities and not all(one.is_ct for one in active):
        shared = [one.subject.take(tissue) for one, tissue in zip(active, tissues) if tissue.any()]
        match_intensities(active, shared if len(shared) == 2 else [one.mask for one in active])
    progress.report(0.1, "Learning the classes")
    numbers = np.unique(np.concatenate([one.seeds[one.seeds > 0] for one in active])).astype(int)
    if numbers.size:
        label = _from_strokes(active, numbers, options, progress.span(0.1, 0.5))
    else:
        numbers = np.arange(1, options.classes + 1)
        label = _from_values(active, options, progress.span(0.1, 0.5))
    names = np.append(numbers, 0)  # the label -1 becomes 0
    results = []
    for index, given in enumerate(inputs):
        labels, solved = np.zeros(given.mask.shape, np.min_scalar_type(names.max())), []
        if given in active:
            stage = progress.span(0.5, 1.0).span(index / len(inputs), (index + 1) / len(inputs))
            solved = [label(given, stage)]
            labels[bounding_box(given.mask)] = names[solved[0].labels]
        results.append(
            ClassifyResult(
                labels=np.ascontiguousarray(given.subject.put_back(labels)),
                classes=tuple(numbers.tolist()),
                scan=given.subject.scan,
                mask=given.subject.put_back(given.mask),
                options=options,
                notes=tuple(given.notes),
                **joint_guarantee(solved),
            )
        )
    progress.report(1.0, "Done")
    return results


def _from_strokes(
    inputs: list[ClassInput], numbers: np.ndarray, options: ClassifyOptions, progress: Progress
) -> Labeller:
    """The painted model of `fit_classes`, with a class for each of the strokes' `numbers`."""
    if numbers.size == 1:
        raise InputError(
            "The strokes inside the mask have one label. Paint each class with a label of its "
            "own, or leave the strokes out."
        )
    examples = {
        one: Example(
            Scan(one.subject.values, one.subject.spacing, 0, name=one.subject.name),
            numbers.searchsorted(one.seeds, "right").astype(np.uint8),
            one.mask,
        )
        for one in inputs
    }
    painted = [each for each in examples.values() if each.strokes.any()]
    own = CosegOptions(task="object", smoothness=options.smoothness, engine=options.engine)
    model = fit_examples(painted, [str(number) for number in numbers], own, progress)

    def label(given: ClassInput, stage: Progress) -> Labelling:
        solved = model.terms(*examples[given].painted, given.subject.name, own, stage).labelling
        assert solved is not None
        return solved

    return label


def _from_values(inputs: list[ClassInput], options: ClassifyOptions, stage: Progress) -> Labeller:
    """A mixture whose classes are numbered from dark to bright."""
    regions = {given: Region(given, options.classes) for given in inputs}
    mixture = learn([*regions.values()], options.classes, options.correct_bias, stage)
    mixture = mixture.ordered(np.argsort(mixture.means.sum(axis=1)))
    return lambda given, stage: _label(regions[given], mixture, options, stage)


def _label(
    region: Region, mixture: Mixture, options: ClassifyOptions, stage: Progress
) -> Labelling:
    """Minimise Σ cost_p(x_p) + λ Σ w_pq V(x_p, x_q), with V linear or Potts and w low at edges."""
    mask, (count, channels) = region.mask, mixture.means.shape
    require_memory(
        8 * mask.size * (count + channels),
        f"Weighing {count} classes for {shape_text(mask.shape)} pixels",
        "Ask for fewer classes, or crop or mask the image.",
    )
    ordered = options.order == "ordered" or (options.order == "auto" and channels == 1)
    price = mixture.ordered_costs if ordered and channels == 1 else mixture.costs
    # What varies within a class and is not noise is structure, which smoothing would erase.
    noise_share = np.clip(np.mean(region.noise / mixture.spread[:, 0]), _LEAST_NOISE_SHARE, 1)
    # Smoothing already works against small classes, so their shares need not as well.
    evening = np.interp(noise_share, [_LEAST_NOISE_SHARE, 1], [0, 1]) * np.log(mixture.shares)
    costs, inside = np.zeros((mask.size, count), np.float32), np.flatnonzero(mask)
    for pixels in np.array_split(inside, inside.size * count // _CHUNK + 1):
        stage.check()
        values = region.values.reshape(channels, -1)[:, pixels].astype(float)
        own = price(values, options.distribution) + evening[:, np.newaxis]
        costs[pixels] = (own - own.min(axis=0)).clip(max=1e8).T
    spacing = np.divide(region.spacing, min(region.spacing)).tolist()
    contrasts = (region.smooth.T / mixture.spread[:, 0].astype(np.float32)).T
    edges = contrast_edges(contrasts, spacing, 1.0, _EDGE * channels**0.5, floor=_EDGE_WEIGHT)
    weights = {group.offset.index(1): group.forward for group in edges}
    return minimize_labels(
        costs.reshape(*mask.shape, count),
        "linear" if ordered else "potts",
        _WEIGHT / mask.ndim * noise_share * options.smoothness,
        mask=mask,
        edge_weights=[weights.get(axis, 0.0) for axis in range(mask.ndim)],
        engine=options.engine,
        progress=stage.span(0.2, 1.0),
    )
