"""UMAP on simkern's exact neighbours, in place of its own approximate ones.

Needs umap-learn and matplotlib. Usage: python examples/umap_embedding.py [FOLDER]
"""

import sys
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from umap import UMAP

import simkern

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
X, y = load_digits(return_X_y=True)

distances, indices = simkern.knn(X, k=15, include_self=True)
# UMAP warns that, without its own search index, it cannot transform new rows later.
warnings.filterwarnings("ignore", message="precomputed_knn")
embedding = UMAP(15, precomputed_knn=(indices, distances)).fit_transform(X)

figure, panel = plt.subplots(figsize=(5, 4), layout="constrained")
points = panel.scatter(*embedding.T, c=y, cmap="tab10", s=4)
figure.legend(*points.legend_elements(), title="digit", loc="outside right center", frameon=False)
panel.set(xticks=[], yticks=[])
figure.savefig(folder / "umap.png", dpi=90)
