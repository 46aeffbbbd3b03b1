import keras
import numpy as np
import pytest

from kdet.layers.conv_norm import ConvNorm, feature_shape


@pytest.mark.parametrize("channels", [3, 120])
@pytest.mark.parametrize(("training", "frozen"), [(False, False), (True, False), (True, True)])
def test_equals_keras_own_layers(channels, training, frozen):
    rng = np.random.default_rng(0)
    layer = ConvNorm(4, 3, stride=2, norm_epsilon=1e-5, name="conv")
    layer.build(feature_shape(channels))
    layer.norm.set_weights(rng.uniform(0.5, 2, (4, 4)))
    norm = keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
    conv = keras.layers.Conv2D(4, 3, 2, use_bias=False)
    plain = keras.Sequential(
        [keras.Input((8, 8, channels)), keras.layers.ZeroPadding2D(), conv, norm]
    )
    plain.set_weights(layer.get_weights())
    layer.norm.trainable = norm.trainable = not frozen

    x = rng.normal(size=(3, 8, 8, channels)).astype("f4")
    found = layer(x, present=np.array([1, 1, 0], "f4"), training=training)
    np.testing.assert_allclose(found[:2], plain(x[:2], training=training), atol=1e-4)
    np.testing.assert_allclose(layer.norm.get_weights(), norm.get_weights(), rtol=1e-4)
