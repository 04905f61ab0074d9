"""Comparing many images with each other, when none is known to be normal.

E(x) = sum_i MRF_i(x_i) + sum_i sum_b lambda_ib (h_ib(x_i) - m_ib)^2

m follows from the median share of each bin in a bounded sample of the images, the peers. Given m
the energy parts into one term for each image, so each is an ordinary run with the peers as its
references, and roof duality on each is roof duality on the whole.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
from scipy.stats import rankdata

from napari_coseg._base.cache import content_key
from napari_coseg._base.errors import InputError
from napari_coseg._base.options import lists_options
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import Case
from napari_coseg.coseg.differences.heads.preparation import signature
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.result import CosegResult, array_pair
from napari_coseg.coseg.session import cosegment
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.standardise import is_grey
from napari_coseg.image.sampling import thumbnail
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.layers import is_layer
from napari_coseg.scan.read import list_series, read_scan, scans_in
from napari_coseg.scan.scan import Scan

_FEWEST, MOST_PEERS = 3, 24

Loader = Callable[[], Scan]


@lists_options(CosegOptions)
def cosegment_group(
    images: Any,
    masks: Sequence[Any] | None = None,
    seeds: Sequence[Any] | None = None,
    spacing: Sequence[float] | float | None = None,
    channel_axis: int | None = None,
    *,
    options: CosegOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> list[CosegResult]:
    """Split each image into what most of them share (foreground) and what few have (residual).

    Parameters
    ----------
    images
        Three or more, in any order: a list of what `cosegment` takes, a folder, a plate, a movie,
        or a stack with the images along its first axis.
    masks, seeds
        An entry, or None, for each image.
    spacing, channel_axis
        As for `cosegment`, but one for all the images.
    options, progress, **option_changes
        As for `cosegment`.

    Returns
    -------
    list of CosegResult
        One for each image, of which that image is the first. Rank them by `unusualness`. An
        image that cannot be compared with the rest gets an empty result, whose `notes` say why.

    Examples
    --------
    >>> from napari_coseg import cell_pair
    >>> wells = [cell_pair((160, 160), seed).control for seed in range(4)]
    >>> results = cosegment_group([*wells, cell_pair((160, 160), 4).treated])
    >>> max(results, key=lambda result: result.unusualness).scans[0].name
    'treated'
    """
    options = (options or CosegOptions()).updated(**option_changes, group=True)
    progress, loaders = progress or Progress(), members(images, spacing, channel_axis)
    for name, given in ("masks", masks), ("seeds", seeds):
        if given is not None and len(given) != len(loaders):
            raise InputError(f"There are {len(loaders)} images but {len(given)} {name}.")
    peers = [loaders[index]() for index in choose_peers(loaders, progress.span(0.0, 0.1), options)]
    results = []
    for index, load in enumerate(loaders):
        stage = progress.span(*np.interp([index, index + 1], [0, len(loaders)], [0.1, 1]))
        own = [None if given is None else [given[index]] for given in (masks, seeds)]
        scan = Scan(np.zeros((1, 1)), name=f"image {index + 1}")
        try:
            scan = load()
            run: Any = partial(cosegment, references=peers, options=options, progress=stage)
            results.append(run(scan, None, None, *own))
        except InputError as error:
            results.append(_left_out(scan, options, f"{scan.name} was left out. {error}"))
    return results


def members(images: Any, spacing: Any = None, channel_axis: int | None = None) -> list[Loader]:
    """What reads each image of a group, so that they need not be in memory together."""
    read = partial(as_scan, spacing=spacing, channel_axis=channel_axis)
    if isinstance(images, str | os.PathLike):
        paths = scans_in(images)
        if len(paths) == 1 and len(series := list_series(paths[0])) > 1:
            return [partial(lambda n: read(read_scan(paths[0], n)), each.number) for each in series]
        images = paths if len(paths) > 1 else read_scan(paths[0])
    if is_layer(images):
        images = as_scan(images)
    if isinstance(images, Scan):
        return [partial(frame_of, images, n, read) for n in range(frame_count(images))]
    return [partial(read, each, name=f"image {n}") for n, each in enumerate(images, 1)]


def frame_count(scan: Scan) -> int:
    """How many images a file holds as a group: its time points, or else its slices."""
    return scan.time_points if scan.time_points > 1 or scan.ndim < 3 else scan.shape[0]


def frame_of(scan: Scan, number: int, read: Callable[..., Scan] = as_scan) -> Scan:
    return read(scan, time=number) if scan.time_points > 1 else read(scan, index=(number,))


def choose_peers(loaders: Sequence[Loader], progress: Progress, options: CosegOptions) -> list[int]:
    """Distinct images of the commonest kind, the most typical in size and exposure first.

    They are drawn by a hash of their contents, so the order of the images does not matter.
    """
    if options.task != "differences":
        raise InputError(f"A group is compared for differences. Leave out the task {options.task}.")
    found, errors = [], []
    for index, load in enumerate(loaders):
        progress.report(index / len(loaders), "Reading the images")
        try:
            subject = StandardSubject.of(scan := load(), grey=is_grey(scan))
        except InputError as error:
            errors.append(str(error))
            continue
        values, kind = subject.values, (len(subject.shape), len(subject.values))
        traits = values.size, *np.percentile(thumbnail(values.mean(axis=0)), [10, 50, 90])
        found.append((signature(subject), content_key(values), kind, traits, index, scan.name))
    found.sort(key=lambda each: each[:2])
    kinds = Counter(each[2] for each in found)
    alike = [each for each in found if each[2] == kinds.most_common(1)[0][0]]
    distinct = list({each[0]: each for each in alike}.values())
    if len(alike) < _FEWEST or len(distinct) < 2:
        names = ", ".join(each[-1] for each in distinct) or "none"
        raise InputError(
            f"A group needs at least {_FEWEST} different images of one kind, to tell what most of "
            f"them share, but has only: {names}. Add more, or compare one image with a normal "
            f"one. {' '.join(errors[:1])}".strip()
        )
    peers = sorted(distinct, key=lambda each: cast(tuple, content_key(np.frombuffer(each[0])))[-1])[
        :MOST_PEERS
    ]
    ranks = rankdata([each[3] for each in peers], axis=0)
    oddness = np.square(ranks - ranks.mean()).sum(axis=1)
    return [peers[index][4] for index in np.argsort(oddness, kind="stable")]


def _left_out(scan: Scan, options: CosegOptions, why: str) -> CosegResult:
    nothing = array_pair([np.zeros(scan.shape, bool)])
    return CosegResult(
        foreground=nothing,
        residual=nothing,
        inconsistent=nothing,
        masks=nothing,
        score=array_pair([np.zeros(scan.shape, np.float32)]),
        case=Case.read(scan),
        options=options,
        histograms=display_histograms("", [], [], [], (0, 1)),
        notes=(why,),
        energy=0.0,
        lower_bound=0.0,
        roof_bound=None,
        roof_exact=False,
    )
