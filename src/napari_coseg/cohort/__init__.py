"""Many pairs: running them, summarising them and reviewing them."""

from napari_coseg.cohort.batch import run_cohort
from napari_coseg.cohort.folder import Case, Cohort, open_cohort

__all__ = ["Case", "Cohort", "open_cohort", "run_cohort"]
