"""The cleanlab equivalent of `labelkit clean`. Arguments: the table file and the output file."""

import sys

import pandas as pd
from cleanlab.filter import find_label_issues
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

features = pd.read_csv(sys.argv[1], index_col="item")
labels = features.pop("label").factorize()[0]
model = HistGradientBoostingClassifier(random_state=0)
probabilities = cross_val_predict(model, features, labels, cv=5, method="predict_proba")
flagged = find_label_issues(labels, probabilities, n_jobs=1)
distances, _ = NearestNeighbors(n_neighbors=10).fit(scale(features)).kneighbors()
pd.DataFrame({"flagged": flagged, "distance": distances.mean(axis=1)}, features.index).to_csv(sys.argv[2])
