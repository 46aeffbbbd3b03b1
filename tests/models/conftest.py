import keras
import pytest

from tests.helpers import rectangle_dataset, tiny_model


@pytest.fixture(scope="session")
def _reusable():
    keras.utils.set_random_seed(0)
    model = tiny_model()
    model.train_on_batch(rectangle_dataset(2))
    return model, [(v, v.numpy()) for v in [*model.weights, *model.optimizer.variables]]


@pytest.fixture
def model(_reusable):
    """A model as it was after one step, whose traced steps all tests share."""
    model, state = _reusable
    for variable, value in state:
        variable.assign(value)
    return model
