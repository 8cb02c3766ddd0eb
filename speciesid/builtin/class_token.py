"""The last block of a vision transformer, computed for the class token alone."""

from torch import Tensor, nn


class ClassTokenBlock(nn.Module):
    """Gives the class token that timm's block would, skipping the patch tokens nobody reads."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        for name, child in block.named_children():  # The same names keep the same state dict.
            self.add_module(name, child)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.attend(tokens)[0]

    def attend(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The class token, and how much it attended to each patch."""
        layer = self.get_submodule
        heads = layer("attn").num_heads
        qkv = layer("attn.qkv")(layer("norm1")(tokens))
        query, key, value = qkv.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind(0)
        weights = (query[:, :, :1] @ key.transpose(2, 3) * layer("attn").scale).softmax(dim=-1)
        update = layer("attn.proj")((weights @ value).transpose(1, 2).flatten(2))
        token = tokens[:, :1] + layer("ls1")(update)
        token = token + layer("ls2")(layer("mlp")(layer("norm2")(token)))
        return token, weights[:, :, 0, 1:].mean(dim=1)
