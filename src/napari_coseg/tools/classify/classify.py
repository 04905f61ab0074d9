"""Splitting images into classes of similar values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.memory import require_memory
from napari_coseg._base.options import lists_options
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.result import CosegResult
from napari_coseg.image.edges import contrast_edges
from napari_coseg.multilabel.minimize import minimize_labels
from napari_coseg.multilabel.solution import Labelling
from napari_coseg.pair.solution import Pair
from napari_coseg.scan.inputs import as_scan
from napari_coseg.tools import inputs as tool_inputs
from napari_coseg.tools.classify.inputs import ClassInput, align_channels, match_intensities
from napari_coseg.tools.classify.learning import Model, Sample, learn
from napari_coseg.tools.classify.options import MOST_CLASSES, ClassifyOptions
from napari_coseg.tools.classify.result import ClassifyResult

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
        Painted pixels keep their class.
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
    options = tool_inputs.settled_options(
        options or ClassifyOptions(), option_changes, classes=classes
    )
    progress = progress or Progress()
    scan = as_scan(image, spacing=spacing, channel_axis=channel_axis)
    return _classify([ClassInput(scan, mask, seeds, options, progress)], options, progress)[0]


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
    options = tool_inputs.settled_options(
        options or ClassifyOptions(), option_changes, classes=classes
    )
    progress = progress or Progress()
    inputs = []
    for index, image in enumerate((image1, image2)):
        name = f"image {index + 1}"
        scan = as_scan(image, spacing=spacing[index], channel_axis=channel_axis, name=name)
        inputs.append(ClassInput(scan, masks[index], seeds[index], options, progress))
    first, second = _classify(inputs, options, progress)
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
    options = tool_inputs.settled_options(
        options or ClassifyOptions(), option_changes, classes=classes
    )
    progress = progress or Progress()
    masks = getattr(result, part)
    if not any(mask.any() for mask in masks):
        raise InputError(f"Both {part}s are empty, so there is nothing to classify.")
    inputs = [
        ClassInput(scan, mask, strokes, options, progress, tissue=shared)
        for scan, mask, strokes, shared in zip(result.scans, masks, seeds, result.foreground)
    ]
    first, second = _classify(inputs, options, progress)
    return first, second


def _classify(
    inputs: list[ClassInput], options: ClassifyOptions, progress: Progress
) -> list[ClassifyResult]:
    active = [given for given in inputs if given.mask.any()]
    if not active:
        tool_inputs.require_pixels(inputs[0].mask, inputs[0].scan)
    align_channels(inputs)
    if len(active) == 2 and options.match_intensities:
        match_intensities(*active)
    painted = _stroke_numbers(active)
    numbers = painted if painted.size else np.arange(1, options.classes + 1)
    progress.report(0.1, "Learning the classes")
    samples = [Sample(given.region(painted), numbers.size) for given in active]
    model = learn(samples, numbers.size, options, progress.span(0.15, 0.4))
    order = np.argsort((model.classes.centres * model.scale.T).sum(axis=1))
    model = Model(model.classes.ordered(order), model.centre, model.scale)
    names = np.append(numbers[order] if painted.size else numbers, 0)  # the label -1 becomes 0
    names = names.astype(np.min_scalar_type(names.max()))
    results = []
    for index, given in enumerate(inputs):
        labels, solved = np.zeros(given.mask.shape, names.dtype), []
        if given in active:
            stage = progress.span(0.4, 1.0).span(index / len(inputs), (index + 1) / len(inputs))
            solved = [_label(samples[active.index(given)], model, order, options, stage)]
            labels[given.box] = names[solved[0].labels]
        results.append(
            ClassifyResult(
                labels=np.ascontiguousarray(given.subject.put_back(labels)),
                classes=tuple(numbers.tolist()),
                scan=given.scan,
                mask=given.subject.put_back(given.mask),
                options=options,
                notes=given.notes,
                **tool_inputs.joint_guarantee(solved),
            )
        )
    progress.report(1.0, "Done")
    return results


def _stroke_numbers(inputs: list[ClassInput]) -> np.ndarray:
    painted = [one.seeds[one.mask & (one.seeds > 0)] for one in inputs if one.seeds is not None]
    if not painted:
        return np.zeros(0, int)
    numbers = np.unique(np.concatenate(painted)).astype(int)
    if not 2 <= numbers.size <= MOST_CLASSES:
        raise InputError(
            f"The strokes inside the mask have {numbers.size} different labels. Paint each class "
            f"with a label of its own (2 to {MOST_CLASSES} of them), or leave the strokes out."
        )
    return numbers


def _label(
    sample: Sample, model: Model, order: np.ndarray, options: ClassifyOptions, progress: Progress
) -> Labelling:
    region, classes = sample.region, model.classes
    ndim, channels = region.mask.ndim, len(region.values)
    ordered = options.order == "ordered" or (options.order == "auto" and channels == 1)
    price = classes.ordered_costs if ordered and channels == 1 else classes.costs
    # What varies within a class and is not noise is structure, which smoothing would erase.
    noise_share = np.mean(sample.noise / model.scale[:, 0] / classes.spread)
    noise_share = np.clip(noise_share, _LEAST_NOISE_SHARE, 1)
    # Smoothing already works against small classes, so their shares need not as well.
    evening = np.interp(noise_share, [_LEAST_NOISE_SHARE, 1], [0, 1]) * np.log(classes.shares)
    costs, contrasts = _pixel_terms(sample, model, lambda v: price(v) + evening[:, None], progress)
    spacing = np.divide(region.spacing, min(region.spacing)).tolist()
    edges = contrast_edges(contrasts, spacing, 1.0, _EDGE * channels**0.5, floor=_EDGE_WEIGHT)
    weights = {group.offset.index(1): group.forward for group in edges}
    return minimize_labels(
        costs,
        "linear" if ordered else "potts",
        _WEIGHT / ndim * noise_share * options.smoothness,
        mask=region.mask,
        edge_weights=[weights.get(axis, 0.0) for axis in range(ndim)],
        fixed=None if region.strokes is None else np.append(order.argsort(), -1)[region.strokes],
        engine=options.engine,
        progress=progress.span(0.2, 1.0),
    )


def _pixel_terms(
    sample: Sample, model: Model, price: Callable[[np.ndarray], np.ndarray], progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The costs, shaped `(*shape, classes)`, and the smooth channels in class spreads."""
    mask, (count, channels) = sample.region.mask, model.classes.centres.shape
    require_memory(
        8 * mask.size * (count + channels),
        f"Weighing {count} classes for {shape_text(mask.shape)} pixels",
        "Ask for fewer classes, or crop or mask the image.",
    )
    costs = np.zeros((mask.size, count), np.float32)
    contrasts = np.zeros((channels, mask.size), np.float32)
    inside = np.flatnonzero(mask)
    for pixels in np.array_split(inside, inside.size * count // _CHUNK + 1):
        progress.check()
        values, smooth = model.standardised(sample, pixels)
        own = price(values)
        costs[pixels] = (own - own.min(axis=0)).T
        contrasts[:, pixels] = smooth / model.classes.spread[:, np.newaxis]
    return costs.reshape(*mask.shape, count), contrasts.reshape(channels, *mask.shape)
