"""Find simulated label errors in a table, and train with and without them."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

import labelkit as lk

features, test_features, truth, test_truth = train_test_split(
    *load_digits(return_X_y=True, as_frame=True), random_state=0
)
labels = lk.add_label_noise(truth, 0.25)

issues = lk.find_label_issues(labels, features=features)
cleaned = lk.apply_policy(issues)
print(issues, issues.ranked.head(), cleaned.explanation, sep="\n")

for name, given in {"Noisy": labels, "Cleaned": cleaned.labels}.items():
    model = KNeighborsClassifier(1).fit(features.loc[given.index], given)
    print(f"{name} labels: test accuracy {model.score(test_features, test_truth):.1%}")
