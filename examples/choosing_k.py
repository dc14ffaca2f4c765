"""How k shapes a classifier, and the curve that picks it.

Needs scikit-learn and matplotlib. Usage: python examples/choosing_k.py [FOLDER]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from sklearn.datasets import make_moons

from simkern.neighbors import KNeighborsClassifier, KNeighborsClassifierCV

COLOURS = ListedColormap(["#0072b2", "#e69f00"])
folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
X, y = make_moons(200, noise=0.3, random_state=1)
X_new, y_new = make_moons(10_000, noise=0.3, random_state=2)

grid = np.stack(np.meshgrid(np.linspace(-2, 3, 500), np.linspace(-1.6, 2.1, 370)), axis=-1)
figure, panels = plt.subplots(1, 3, figsize=(10, 2.9), layout="constrained")
for panel, k in zip(panels, (1, 12, 100), strict=True):
    model = KNeighborsClassifier(k).fit(X, y)
    regions = model.predict(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    panel.imshow(regions, COLOURS, alpha=0.25, origin="lower", extent=(-2, 3, -1.6, 2.1))
    panel.scatter(*X.T, c=y, cmap=COLOURS, s=12)
    panel.set(title=f"k = {k}: accuracy {model.score(X_new, y_new):.1%}", xticks=[], yticks=[])
figure.savefig(folder / "decision-regions.png", dpi=90)

ks = range(1, 101)
chooser = KNeighborsClassifierCV(ks).fit(X, y)
on_new_points = [KNeighborsClassifier(k).fit(X, y).score(X_new, y_new) for k in ks]
figure, panel = plt.subplots(figsize=(7, 3.2), layout="constrained")
panel.plot(ks, chooser.cv_results_["mean_test_score"], color=COLOURS(0), label="leave-one-out")
panel.plot(ks, on_new_points, color=COLOURS(1), label="10,000 new points")
panel.axvline(chooser.n_neighbors_, color="grey", ls=":", label=f"k = {chooser.n_neighbors_}")
panel.set(xlabel="k", ylabel="accuracy")
panel.legend(frameon=False)
figure.savefig(folder / "choosing-k.png", dpi=90)
print(f"k = {chooser.n_neighbors_} scores {chooser.best_score_:.3f}; pictures are in {folder}")
