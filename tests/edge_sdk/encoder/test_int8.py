import numpy as np
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from edge_sdk.encoder.int8 import quantise

matrices = arrays(
    np.float32, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e4, 1e4, width=32)
)


@given(matrices)
def test_no_two_neighbouring_products_can_leave_16_bits(weights):
    steps = np.pad(quantise(weights)[0].astype(int), ((0, len(weights) % 2), (0, 0)))
    for inputs in ((255, 255), (255, 0), (0, 255)):
        assert np.abs(inputs[0] * steps[0::2] + inputs[1] * steps[1::2]).max() <= 32_767


@given(matrices)
def test_a_weight_is_within_half_a_step_and_has_7_bits_or_more(weights):
    steps, scales = quantise(weights)
    assert (np.abs(steps * scales.astype(float) - weights) <= 0.5001 * scales).all()
    assert (scales <= np.maximum(np.abs(weights).max(axis=0) / 63, 1e-37)).all()
