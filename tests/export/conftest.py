import pytest


@pytest.fixture(scope="session")
def boxes_model(trained):
    return trained


@pytest.fixture(scope="session")
def mask_model(masker):
    return masker
