import keras
import pytest

from tests.helpers import rectangle_dataset, tiny_model


@pytest.fixture(scope="session")
def validation_set():
    return rectangle_dataset(12, seed=1)


@pytest.fixture(scope="session")
def trained(validation_set):
    """A model that finds the rectangles. Tests must leave its weights as they are."""
    keras.utils.set_random_seed(0)
    model = tiny_model()
    model.fit(
        rectangle_dataset(64), validation_data=validation_set, epochs=10, batch_size=4, verbose=0
    )
    return model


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
