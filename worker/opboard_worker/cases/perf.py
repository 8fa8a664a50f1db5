"""The `perf` suite: the shapes of real transformers and convolutional networks.

`bert` is BERT-base on 8 sequences of 128 tokens, `gpt2` is GPT-2 small on one of 1024, `llama` is a 7-billion
parameter Llama, and `resnet` is ResNet-50 on a few images.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from opboard_worker.cases.definition import case

_DTYPES = ("float32", "bfloat16", "float16")


def _timed(op: str, name: str, fn: Callable[..., Any], *shapes: tuple[int, ...]) -> None:
    """Judged on the ordinary draw alone, which is the one that is timed."""
    full_name = f"{name} {', '.join('x'.join(map(str, shape)) for shape in shapes)}"
    case(op=op, name=full_name, dtypes=_DTYPES, inputs=lambda make: list(map(make.tensor, shapes)), profiles=[])(fn)


_timed("linear", "bert_projection", F.linear, (1024, 768), (768, 768), (768,))
_timed("linear", "bert_feed_forward", F.linear, (1024, 768), (3072, 768), (3072,))
_timed("linear", "llama_one_token", F.linear, (1, 4096), (4096, 4096))
_timed("matmul", "square", torch.matmul, (1024, 1024), (1024, 1024))
_timed("bmm", "bert_scores", torch.bmm, (96, 128, 64), (96, 64, 128))
_timed("scaled_dot_product_attention", "bert", F.scaled_dot_product_attention, *[(8, 12, 128, 64)] * 3)
_timed("softmax", "bert_scores", lambda x: x.softmax(-1), (8, 12, 128, 128))
_timed("log_softmax", "gpt2_vocabulary", lambda x: x.log_softmax(-1), (32, 50257))
_timed("layer_norm", "gpt2", lambda x, *affine: F.layer_norm(x, (768,), *affine), (1024, 768), (768,), (768,))
_timed("rms_norm", "llama", lambda x, scale: F.rms_norm(x, (4096,), scale, 1e-5), (512, 4096), (4096,))
_timed("gelu", "bert_feed_forward", F.gelu, (1024, 3072))
_timed("silu", "llama_feed_forward", F.silu, (256, 11008))
_timed("add", "llama_residual", torch.add, (512, 4096), (512, 4096))
_timed("mul", "llama_gate", torch.mul, (256, 11008), (256, 11008))
_timed("sum", "rows", lambda x: x.sum(-1), (1024, 3072))
_timed("sum", "columns", lambda x: x.sum(0), (1024, 3072))
_timed("contiguous", "gpt2_heads", lambda x: x.transpose(1, 2).contiguous(), (1, 1024, 12, 64))
_timed("cat", "llama_key_cache", lambda cache, new: torch.cat([cache, new], 2), (1, 32, 511, 128), (1, 32, 1, 128))

_timed("conv2d", "resnet_stem", lambda x, w: F.conv2d(x, w, stride=2, padding=3), (2, 3, 224, 224), (64, 3, 7, 7))
_timed("conv2d", "resnet_3x3", lambda x, w: F.conv2d(x, w, padding=1), (8, 128, 28, 28), (128, 128, 3, 3))
_timed("conv2d", "resnet_1x1", F.conv2d, (8, 1024, 14, 14), (256, 1024, 1, 1))
_timed("conv2d", "depthwise", lambda x, w: F.conv2d(x, w, padding=1, groups=192), (8, 192, 28, 28), (192, 1, 3, 3))
_timed("batch_norm", "resnet", lambda x, w, b: F.batch_norm(x, None, None, w, b, True), (8, 64, 56, 56), (64,), (64,))
_timed("relu", "resnet", torch.relu, (8, 64, 56, 56))
_timed("max_pool2d", "resnet_stem", lambda x: F.max_pool2d(x, 3, 2, 1), (2, 64, 112, 112))
_timed("adaptive_avg_pool2d", "resnet_head", lambda x: F.adaptive_avg_pool2d(x, 1), (8, 2048, 7, 7))
