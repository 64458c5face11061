"""The cleanlab equivalent of `labelkit clean --encoder auto`. Arguments: table, output and encoder."""

import sys

import pandas as pd
from cleanlab.filter import find_label_issues
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

table = pd.read_csv(sys.argv[1], index_col="item")
labels = table["label"].factorize()[0]
vectors = SentenceTransformer(sys.argv[3], device="cpu").encode(table["text"].fillna("").tolist())
model = LogisticRegression(alpha=0.1, max_iter=1_000)
probabilities = cross_val_predict(model, vectors, labels, cv=5, method="predict_proba")
pd.DataFrame({"flagged": find_label_issues(labels, probabilities, n_jobs=1)}, table.index).to_csv(sys.argv[2])
