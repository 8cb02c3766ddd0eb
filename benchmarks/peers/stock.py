"""The stock peer: timm in fp32 with a DataLoader. Prints each photo's best class.

python stock.py WEIGHTS PHOTO_OR_FOLDER [DEVICE]
"""

import os
import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from safetensors import safe_open
from torch.nn.functional import linear, normalize
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

TRANSFORM = transforms.Compose(
    [
        transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)


class Photos(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return TRANSFORM(Image.open(self.paths[index]).convert("RGB"))


def batches(paths):
    workers = min(8, os.cpu_count()) if len(paths) > 1 else 0
    return DataLoader(Photos(paths), 32, num_workers=workers, pin_memory=torch.cuda.is_available())


class Model(torch.nn.Module):
    def __init__(self, weights, device="cpu"):
        super().__init__()
        with safe_open(weights, "pt", device) as file:
            facts, state = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        self.head = {k[5:]: state.pop(k) for k in list(state) if k.startswith("head:")}
        sized = {"img_size": 224} if facts["name"].startswith("vit") else {}
        self.is_siglip = "siglip" in facts["name"]
        sized |= {"act_layer": "gelu_tanh"} if self.is_siglip else {}
        self.backbone = timm.create_model(facts["name"], num_classes=0, **sized)
        if facts["attention"]:
            from speciesid_bats.coordinate_attention import CoordinateAttention

            for block in (block for stage in self.backbone.blocks for block in stage):
                block.se = CoordinateAttention(block.conv_dw.out_channels, 24, 1, "swish")
        self.backbone.load_state_dict(state)
        self.to(device).eval()

    def forward(self, images):
        if self.is_siglip:  # It takes pixels from -1 to 1.
            normal = TRANSFORM.transforms[-1]
            mean, std = (
                images.new_tensor(each)[:, None, None] for each in (normal.mean, normal.std)
            )
            features = normalize(self.backbone(2 * (images * std + mean) - 1))
            return linear(features, self.head["weight"], self.head["bias"])
        features, head = self.backbone(images), self.head
        if "gains" in head:
            features = normalize(features) - head["mean"]
            damping = features @ head["axes"].T * (head["gains"] - 1)
            features = normalize(features + damping @ head["axes"])
        return linear(features, head["weight"], head["bias"])


@torch.inference_mode()
def predict(model, paths, device="cpu"):
    return [
        best for images in batches(paths) for best in model(images.to(device)).argmax(1).tolist()
    ]


if __name__ == "__main__":
    weights, target, *device = sys.argv[1:]
    paths = sorted(Path(target).rglob("*.jpg")) or [target]
    for path, best in zip(paths, predict(Model(weights, *device), paths, *device), strict=True):
        print(path, best, sep="\t")
