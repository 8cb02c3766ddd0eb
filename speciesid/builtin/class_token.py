"""The last block of a vision transformer, computed for the class token alone."""

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


class ClassTokenBlock(nn.Module):
    """Gives the class token that timm's block would, skipping the patch tokens nobody reads."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        for name, child in block.named_children():  # The same names keep the same state dict.
            self.add_module(name, child)

    def forward(self, tokens: Tensor) -> Tensor:
        layer = self.get_submodule
        heads = layer("attn").num_heads
        qkv = layer("attn.qkv")(layer("norm1")(tokens))
        query, key, value = qkv.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind(0)
        attended = scaled_dot_product_attention(query[:, :, :1], key, value)
        update = layer("attn.proj")(attended.transpose(1, 2).flatten(2))
        token = tokens[:, :1] + layer("ls1")(update)
        result: Tensor = token + layer("ls2")(layer("mlp")(layer("norm2")(token)))
        return result
