"""Input adapters and baseline models for the peer libraries."""

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def build_logistic_pipeline(features):
    """Build a logistic regression, with alpha = 0.1 on TF-IDF and alpha = 10 on standardized columns."""
    if "text" in features:
        encoder = make_column_transformer((TfidfVectorizer(sublinear_tf=True, min_df=2), "text"))
    else:
        encoder = make_column_transformer(
            (StandardScaler(), make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore"),
        )
    return make_pipeline(encoder, LogisticRegression(alpha=0.1 if "text" in features else 10, max_iter=1000))


def predict_logistic_probabilities(features, codes):
    return cross_val_predict(build_logistic_pipeline(features), features, codes, cv=5, method="predict_proba")


def to_crowdkit_table(votes):
    return votes.rename(columns={"item": "task", "annotator": "worker"})


def to_cleanlab_table(votes):
    """Convert `votes` to cleanlab's wide table of class codes, and return it with the classes."""
    codes, classes = votes["label"].factorize(sort=True)
    unique = votes.assign(label=codes).drop_duplicates(["item", "annotator"])
    return unique.pivot(index="item", columns="annotator", values="label"), classes
