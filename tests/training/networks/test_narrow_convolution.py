import torch
from hypothesis import given
from hypothesis import strategies as st

from edge_align.training.networks.narrow_convolution import NarrowConv2d


@given(
    *[st.integers(1, 9)] * 2,
    st.tuples(st.integers(1, 7), st.integers(1, 7)),
    st.integers(1, 2),
    st.integers(0, 1),
    st.integers(7, 70),
)
def test_a_narrow_convolution_trains_as_a_plain_one(inputs, outputs, kernel, stride, padding, width):
    torch.manual_seed(width)
    layer, tensor = NarrowConv2d(inputs, outputs, kernel, stride, padding), torch.randn(2, inputs, 9, width)

    def result_and_gradients(training):
        result = layer.train(training)(tensor.requires_grad_())
        return result, *torch.autograd.grad(result.square().sum(), (tensor, *layer.parameters()))

    torch.testing.assert_close(result_and_gradients(True), result_and_gradients(False), atol=1e-3, rtol=1e-4)
    with torch.no_grad():
        expected = layer.eval()(tensor)
    torch.testing.assert_close(layer.train().requires_grad_(False)(tensor.detach()), expected, atol=1e-4, rtol=1e-4)
