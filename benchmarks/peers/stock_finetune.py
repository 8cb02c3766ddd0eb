"""The stock way to teach: the stock peer's features, and one fit of scikit-learn's regression.

python stock_finetune.py WEIGHTS FOLDER
"""

import sys
from pathlib import Path

import torch
from sklearn.linear_model import LogisticRegression
from stock import Model, batches

if __name__ == "__main__":
    backbone, paths = Model(sys.argv[1]).backbone, sorted(Path(sys.argv[2]).rglob("*.jpg"))
    with torch.inference_mode():
        features = torch.cat([backbone(images) for images in batches(paths)]).numpy()
    LogisticRegression(max_iter=1000).fit(features, [path.parent.name for path in paths])
