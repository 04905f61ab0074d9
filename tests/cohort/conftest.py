import pytest
from file_samples import save_phantoms

from napari_coseg.cohort import batch
from napari_coseg.cohort.job import run_job


@pytest.fixture
def rows(tmp_path):
    patient, healthy, _ = save_phantoms(tmp_path / "scans", (64, 72))
    return [{"id": name, "image1": patient, "image2": healthy} for name in "abc"]


@pytest.fixture
def computed(monkeypatch):
    """The ids computed so far. Cases run in this process, which saves starting others."""
    ids = []

    def here(jobs, *_):
        for job in jobs:
            ids.append(job.case.id)
            yield job, run_job(job)

    monkeypatch.setattr(batch, "run_locally", here)
    return ids
