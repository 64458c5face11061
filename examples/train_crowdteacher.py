"""Train CrowdTeacher on simulated votes, and score it on true labels. Needs the [train] extra."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import labelkit as lk

features, test_features, truth, test_truth = train_test_split(
    *load_digits(return_X_y=True, as_frame=True), random_state=0
)
votes = lk.simulate_crowd(truth, skill=[0.8, 0.7, 0.6, 0.5, 0.4], votes_per_item=2).votes

consensus = lk.aggregate(votes, features=features)
model = lk.CrowdTeacher(random_state=0).fit(features, consensus)
print(lk.evaluate(model.predict(test_features), test_truth).metrics.round(3))

model.save("out/crowdteacher.model")
