"""Write every command's output on real sets of each kind, to compare two versions with `diff -r`.

Usage: python -m benchmarks.snapshot OUTPUT_DIRECTORY [NAME_PREFIX ...]
"""

import contextlib
import sys
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from benchmarks.datasets import DATA
from labelkit.cli.app import app

MUSIC, INCOME = DATA / "features/music_genre", DATA / "features/income94"
VOTE_SETS = {
    "choice": "votes/bird",
    "rating": "ratings/emotions",
    "multilabel": "multilabel/football",
    "pair": "pairs/dots",
}


def write_inputs():
    """Write the derived input files to the current directory."""
    for kind, name in VOTE_SETS.items():
        truth = pd.read_csv(DATA / name / "truth.csv")
        truth.sample(min(30, len(truth)), random_state=0).to_csv(f"{kind}-gold.csv", index=False)
    labels = pd.read_csv(INCOME / "annotations.csv").groupby("item")["label"].first()
    pd.read_csv(INCOME / "features.csv", index_col="item").join(labels).to_csv("table.csv")
    pd.read_csv(INCOME / "truth.csv").sample(60, random_state=0).to_csv("table-gold.csv", index=False)


def list_commands():
    """Yield a name and the arguments of each command. The name is also its output path."""
    for kind, name in VOTE_SETS.items():
        votes = DATA / name / "annotations.csv"
        yield f"inspect-{kind}", ["inspect", votes]
        yield f"audit-{kind}", ["audit", votes, "--kind", kind, "--tasks", 3]
        if kind != "pair":
            yield f"audit-{kind}-gold", ["audit", votes, "--kind", kind, "--random-gold", f"{kind}-gold.csv"]
    for export in ("label_studio", "mturk", "toloka", "prodigy", "crowdflower", "doccano"):
        for path in sorted((DATA.parent / "exports" / export).glob("*.[cjt]s*")):
            yield f"inspect-{export}-{path.name}", ["inspect", path]
    yield "audit-features", ["audit", MUSIC / "annotations.csv", "--features", MUSIC / "features.csv"]
    yield "clean", ["clean", "table.csv", "--tasks", 3]
    yield "clean-gold", ["clean", "table.csv", "--random-gold", "table-gold.csv", "--policy", "relabel"]
    yield "curve", ["curve", "table.csv"]
    yield "train", ["train", "audit-features/curated.csv", "--features", MUSIC / "features.csv"]
    yield "predict.csv", ["predict", "train", MUSIC / "test_features.csv"]
    yield "evaluate", ["evaluate", "predict.csv", "--truth", MUSIC / "test_truth.csv"]


if __name__ == "__main__":
    output_directory, prefixes = Path(sys.argv[1]), tuple(sys.argv[2:]) or ""
    output_directory.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(output_directory):
        write_inputs()
        for name, arguments in list_commands():
            if name.startswith(prefixes):
                output_options = [] if arguments[0] in ("inspect", "curve") else ["--out", name]
                result = CliRunner().invoke(app, [*map(str, arguments), *output_options])
                Path(f"{name}.log").write_text(
                    f"{result.output}exit code {result.exit_code}\n", encoding="utf-8"
                )
