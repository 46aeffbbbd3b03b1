import kdet


def test_the_lite_preset_has_imagenet_weights_and_a_frozen_stem():
    model = kdet.FasterRCNN.from_preset("resnet18_lite", num_classes=3)
    assert model.backbone.count_params() == 11_176_512 + 9_600  # timm's, and the statistics
    assert model.backbone.stem.norm.moving_variance.numpy().std() > 0
    trained = {variable.path.split("/")[1][:6] for variable in model.backbone.trainable_weights}
    assert trained == {"stage2", "stage3", "stage4"}
    assert all(variable.name == "kernel" for variable in model.backbone.trainable_weights)
