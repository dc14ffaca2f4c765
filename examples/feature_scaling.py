"""How the scale of the features decides who the neighbours are.

Needs scikit-learn and matplotlib. Usage: python examples/feature_scaling.py [FOLDER]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.colors import ListedColormap
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from simkern.neighbors import KNeighborsClassifier

COLOURS = ListedColormap(["#0072b2", "#e69f00", "#009e73"])
folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
wine = load_wine()
X, y = wine.data[:, [wine.feature_names.index(name) for name in ("proline", "hue")]], wine.target
query = [[620, 0.62]]

figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
scalers = {"As measured": FunctionTransformer(), "Standardised": StandardScaler()}
for panel, (name, scaler) in zip(panels, scalers.items(), strict=True):
    model = make_pipeline(scaler, KNeighborsClassifier(12)).fit(X, y)
    (nearest,) = model[-1].kneighbors(scaler.transform(query), return_distance=False)
    accuracy = cross_val_score(model, X, y).mean()
    panel.scatter(*X.T, c=y, cmap=COLOURS, s=14)
    panel.scatter(*X[nearest].T, s=70, facecolors="none", edgecolors="black")
    panel.scatter(*query[0], marker="*", s=160, color="black")
    panel.set(title=f"{name}: accuracy {accuracy:.0%}", xlabel="proline")
    print(f"{name}: accuracy {accuracy:.3f}")
panels[0].set_ylabel("hue")
figure.savefig(folder / "feature-scaling.png", dpi=90)
