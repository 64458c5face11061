"""Audit a simulated crowd: consensus labels, their certainty, and annotator quality."""

from sklearn.datasets import load_wine

import labelkit as lk

wine = load_wine(as_frame=True)
truth = wine.target.map(dict(enumerate(wine.target_names)))
votes = lk.simulate_crowd(truth, skill=[0.9, 0.85, 0.8, 0.7, 0.33], votes_per_item=3).votes

audit = lk.audit(votes, features=wine.data)
for finding in audit.findings:
    print(finding.headline, finding.step)
print(audit.annotators[["quality", "votes", "verdict"]].round(2))

for name, labels in {
    "Majority vote": lk.aggregate(votes, "majority").labels,
    "labelkit": audit.items["label"],
}.items():
    print(f"{name}: accuracy {(labels == truth).mean():.1%}")

audit.save("out/audit")
print("The report is in out/audit/report.html.")
