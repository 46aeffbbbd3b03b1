"""KerasCV's and KerasHub's backbones, from their constructors: their presets would download."""

import keras
import numpy as np
import pytest

from kdet import KdetError, KerasBackbone
from tests.layers.backbones.checks import assert_survives_saving, train_a_step

pytestmark = pytest.mark.cv

IMAGES = np.random.default_rng(0).uniform(0, 255, (1, 64, 96, 3)).astype("float32")


def cv_resnet(**options):
    import keras_cv

    return keras_cv.models.ResNetBackbone(
        stackwise_filters=[4, 8, 8, 8],
        stackwise_blocks=[1, 1, 1, 1],
        stackwise_strides=[1, 2, 2, 2],
        **options,
    )


def cv_darknet():
    import keras_cv

    return keras_cv.models.CSPDarkNetBackbone(
        stackwise_channels=[8, 8, 16, 16], stackwise_depth=[1, 1, 1, 1], include_rescaling=True
    )


def hub_resnet():
    import keras_hub

    return keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[7],
        stackwise_num_filters=[64, 8, 8, 8],
        stackwise_num_blocks=[1, 1, 1, 1],
        stackwise_num_strides=[1, 2, 2, 2],
        block_type="basic_block",
    )


def assert_same_maps(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


def cv_maps(model):
    maps = [model.get_layer(name).output for name in model.pyramid_level_inputs.values()]
    return keras.Model(model.input, maps)(IMAGES)


def test_darknet_computes_the_same_without_its_lambdas():
    model = cv_darknet()
    assert_same_maps(KerasBackbone(model)(IMAGES), cv_maps(model))


def test_kerascv_sees_the_same_pixels_with_and_without_its_rescaling():
    rescaling, plain = cv_resnet(include_rescaling=True), cv_resnet(include_rescaling=False)
    plain.set_weights(rescaling.get_weights())
    expected = cv_maps(rescaling)
    for model in (rescaling, plain):
        assert_same_maps(KerasBackbone(model)(IMAGES), expected)


def test_kerashub_gives_its_pyramid_outputs_of_converted_pixels():
    import keras_hub

    model, mean, deviation = hub_resnet(), [0.485, 0.456, 0.406], np.array([0.229, 0.224, 0.225])
    converter = keras_hub.layers.ImageConverter(
        scale=(1 / 255 / deviation).tolist(), offset=(mean / -deviation).tolist()
    )
    expected = keras.Model(model.input, list(model.pyramid_outputs.values()))(converter(IMAGES))
    assert_same_maps(KerasBackbone(model)(IMAGES), expected)
    chosen = KerasBackbone(model, outputs=["P3", "P4"], scaling=converter)
    assert_same_maps(chosen(IMAGES), expected[1:3])


def test_a_kerashub_family_whose_scaling_is_unknown_asks():
    import keras_hub

    model = keras_hub.models.VGGBackbone([1, 1, 1], [4, 4, 4])
    with pytest.raises(KdetError, match="scaling="):
        KerasBackbone(model)


@pytest.mark.parametrize(
    "make", [lambda: cv_resnet(include_rescaling=False), cv_darknet, hub_resnet]
)
def test_a_detector_trains_and_survives_saving(make, tmp_path):
    assert_survives_saving(train_a_step(make()), tmp_path)
