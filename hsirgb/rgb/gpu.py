"""What makes the detector quick on a GPU: half precision, and CUDA graphs that replay its kernels in one call."""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights
from torchvision.models.resnet import Bottleneck
from torchvision.ops import Conv2dNormActivation, FrozenBatchNorm2d

from hsirgb.rgb.runtimes import Part

RUNS_BEFORE_RECORDING = 3  # libraries choose their kernels and take their memory in these


def fold_frozen_norms(network: nn.Module) -> None:
    """Each costs two passes over its feature map, and in the convolution before it nothing."""
    for block in list(network.modules()):
        for (_, conv), (name, norm) in pairwise(list(block.named_children())):
            if isinstance(norm, FrozenBatchNorm2d):
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                )
                setattr(block, name, nn.Identity())


def _rectified(conv: nn.Conv2d, inputs: Tensor, shortcut: Tensor | None = None) -> Tensor:
    shape = (conv.stride, conv.padding, conv.dilation, conv.groups)
    if shortcut is None:
        return torch.cudnn_convolution_relu(inputs.half(), conv.weight, conv.bias, *shape)
    return torch.cudnn_convolution_add_relu(inputs, conv.weight, shortcut, 1.0, conv.bias, *shape)


def _bottleneck(block: Bottleneck, inputs: Tensor) -> Tensor:
    shortcut = block.downsample(inputs) if block.downsample else inputs
    return _rectified(block.conv3, _rectified(block.conv2, _rectified(block.conv1, inputs)), shortcut)


def fuse_activations(network: nn.Module) -> None:
    """cuDNN adds the bias and the shortcut and rectifies as it convolves, where torch makes a pass for each."""
    for block in network.modules():
        if isinstance(block, Bottleneck):
            block.forward = partial(_bottleneck, block)
        elif isinstance(block, Conv2dNormActivation) and [type(layer) for layer in block] == [nn.Conv2d, nn.ReLU]:
            block.forward = partial(_rectified, block[0])


def streamline(network: nn.Module) -> None:
    """Fewer passes, in half precision. Normalisation statistics could overflow it, and stay as they are."""
    fold_frozen_norms(network)
    fuse_activations(network)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            layer.half()


def replayed(part: Part, device: torch.device, fewest_rows: int = 1) -> Part:
    """Record on first use, for each shape of input. The outputs hold only until the next call.

    Rows are padded to a power of two, so that there are few shapes. Each output has a row for each row of the input.
    """
    recordings, memory = {}, torch.cuda.graph_pool_handle()

    def record(slot: Tensor) -> tuple:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(RUNS_BEFORE_RECORDING):
                part(slot)
        with torch.cuda.graph(graph, memory, capture_error_mode="thread_local"):
            return slot, graph, part(slot)

    def run(inputs: Tensor) -> list[Tensor]:
        shape = (max(fewest_rows, 1 << (len(inputs) - 1).bit_length()), *inputs.shape[1:])
        if shape not in recordings:
            recordings[shape] = record(inputs.new_zeros(shape, device=device))
        slot, graph, outputs = recordings[shape]
        slot[: len(inputs)].copy_(inputs, non_blocking=True)
        graph.replay()
        return [output[: len(inputs)] for output in outputs]

    return run
