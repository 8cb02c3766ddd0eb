"""The peer: a plain timm script in fp32 with a DataLoader. Prints each photo's best class.

python benchmarks/stock_timm.py WEIGHTS PHOTO_OR_FOLDER
"""

import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from safetensors.torch import load_file
from torch.nn.functional import linear, normalize
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms


class Photos(Dataset):
    def __init__(self, paths):
        self.paths = paths
        self.transform = transforms.Compose(
            [
                transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
                transforms.ToTensor(),
                transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
            ]
        )

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), str(self.paths[index])


def main(weights, target):
    state = load_file(weights)
    head = {k.split(".")[1]: state.pop(k) for k in list(state) if k.startswith("classifier.")}
    model = timm.create_model("vit_small_patch14_dinov2", img_size=224, num_classes=0).eval()
    model.load_state_dict(state)
    paths = sorted(target.rglob("*.jpg")) if target.is_dir() else [target]
    loader = DataLoader(Photos(paths), batch_size=32, num_workers=2 if target.is_dir() else 0)
    with torch.inference_mode():
        for images, names in loader:
            features = normalize(model(images)) - head["mean"]
            features += (features @ head["axes"].T * (head["gains"] - 1)) @ head["axes"]
            best = linear(normalize(features), head["weight"], head["bias"]).argmax(1)
            for name, position in zip(names, best.tolist(), strict=True):
                print(name, position, sep="\t")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
