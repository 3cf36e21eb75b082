import pytest


@pytest.fixture(autouse=True)
def _no_auditor(plant):
    """A running auditor would fix what these tests stage before `unstuck audit` sees it."""
    plant.stop_auditor()
