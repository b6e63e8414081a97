"""onnxruntime installed over onnxruntime-openvino, as an upgrade of this package would do."""

from edge_sdk.tools.doctor.install import check_runtime


def test_doctor_names_both_wheels_and_keeps_the_chosen_one(path):
    clash = next(check_runtime(path))
    assert (clash.check, clash.status) == ("wheels", "problem")
    assert clash.repair == (
        "pip uninstall -y onnxruntime onnxruntime-openvino && pip install onnxruntime-openvino"
    )
