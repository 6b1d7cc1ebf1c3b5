"""What makes the detector quick on a GPU: half precision, and CUDA graphs that replay its kernels in one call."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights
from torchvision.ops import FrozenBatchNorm2d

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


def halve(network: nn.Module) -> None:
    """Normalisation statistics can overflow half precision, and stay as they are."""
    fold_frozen_norms(network)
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
