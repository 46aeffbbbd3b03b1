import keras
import pytest

import kdet


def test_the_lite_preset_has_imagenet_weights_and_a_frozen_stem():
    model = kdet.FasterRCNN.from_preset("resnet18_lite", num_classes=3)
    assert model.backbone.count_params() == 11_176_512 + 9_600  # timm's, and the statistics
    assert model.backbone.stem.norm.moving_variance.numpy().std() > 0
    trained = {variable.path.split("/")[2][:6] for variable in model.backbone.trainable_weights}
    assert trained == {"stage2", "stage3", "stage4"}
    assert all(variable.name == "kernel" for variable in model.backbone.trainable_weights)


@pytest.mark.slow
def test_blood_cells(real_data):
    keras.utils.set_random_seed(0)
    train, val = (kdet.load_dataset(real_data / "bccd", split) for split in ("train", "val"))
    model = kdet.FasterRCNN.from_preset("resnet18_lite", classes=train.classes)
    assert model.fit(train, validation_data=val, epochs=2).history["val_mAP50"][-1] > 0.75
