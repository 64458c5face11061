"""Estimate a pass rate from a panel of LLM judges. All annotators are simulated, so no model is called.

The judges have a correlated error: all of them pass a third of the answers that should fail. Their votes
cannot reveal it, but 100 random gold labels can.
"""

import numpy as np
import pandas as pd

import labelkit as lk

rng = np.random.default_rng(0)
truth = pd.Series(rng.choice(["fail", "pass"], 2_000))
biased_labels = truth.mask(rng.random(len(truth)) < 1 / 3, "pass")
error_rates = {"large": 0.03, "medium": 0.1, "small": 0.2}
verdicts = pd.DataFrame(
    {
        name: lk.add_label_noise(biased_labels, rate, random_state=seed)
        for seed, (name, rate) in enumerate(error_rates.items())
    }
)
votes = lk.Annotations.from_wide(verdicts)

estimated = lk.aggregate(votes)
print(f"True pass rate: {(truth == 'pass').mean():.1%}.")
print(f"Estimated from the judges: {estimated.shares.loc['pass', 'share']:.1%}.")

# Label the first 100 items of the random spot check. The simulated truth supplies the gold labels.
gold_labels = truth[estimated.spot_check.index[:100]]
verified = lk.aggregate(votes, random_gold=gold_labels)
print("Verified:", verified.shares.loc["pass"].round(3).to_dict())
print(verified.annotators[["accuracy", "accuracy_low", "accuracy_high", "gold_accuracy"]].round(2))
print(f"{verified.checks_needed(0.1)} more checks would verify the error rate to ±5 percentage points.")

# With three human annotators on 200 items, test whether a judge can replace one.
humans = {
    f"person-{seed}": lk.add_label_noise(truth[:200], 0.12, random_state=10 + seed) for seed in range(3)
}
print(lk.compare_judges(lk.Annotations.from_wide(verdicts.assign(**humans)), humans=list(humans)).round(2))
