"""The crowd-kit equivalent of `labelkit audit`. Arguments: the votes file and the output file."""

import sys

import pandas as pd
from crowdkit.aggregation import DawidSkene

votes = pd.read_csv(sys.argv[1]).rename(columns={"item": "task", "annotator": "worker"})
DawidSkene(20).fit_predict(votes).to_csv(sys.argv[2])
