"""One of two workers in test_workers.py that do not do the same thing."""

import keras
import pytest

import kdet
from tests.helpers import COLOURS, rectangle_dataset, tiny_model

with kdet.distribute.auto().scope():
    model = tiny_model()
is_chief, data = model.replicas.is_chief, rectangle_dataset(4)

with pytest.raises(kdet.KdetError, match="differ in their epochs"):
    model.fit(data, epochs=1 if is_chief else 2, verbose=0)

reversed_data = kdet.Dataset.from_samples(list(data)[::-1], classes=COLOURS)
with pytest.raises(kdet.KdetError, match="data differs"):
    model.detect(data if is_chief else reversed_data)

stop = keras.callbacks.LambdaCallback(
    on_train_batch_end=lambda batch, logs: setattr(model, "stop_training", not is_chief)
)
model.fit(data, epochs=3, callbacks=[stop], verbose=0)
assert model.optimizer.iterations.numpy() == 1
