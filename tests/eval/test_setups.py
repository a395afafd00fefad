from planted import SIDE, planted_model, raw_output

from boxtrail.eval.setups import at_one_shape, combinations


def test_a_dynamic_model_takes_the_shape_of_a_static_one_beside_it(tmp_path, coco_weights):
    dynamic, static = coco_weights, tmp_path / "static.onnx"
    planted_model(static, raw_output(2))

    def sizes(*models):
        return [setup.imgsz for setup in at_one_shape(combinations(model=models))]

    assert sizes(dynamic) == [None]
    assert sizes(dynamic, static) == [f"{SIDE}x{SIDE}"] * 2
