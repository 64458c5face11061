"""Redraws the CrowdTeacher paper's figures, with 95% intervals over 10 seeds. Needs the [sdv] extra.

The paper's clinical data needs credentials, so its protocol runs on scikit-learn's Wisconsin breast cancer
table instead. All annotators are simulated.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from scipy import stats
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import average_precision_score
from sklearn.model_selection import train_test_split

import labelkit as lk
from benchmarks.datasets import print_table
from benchmarks.peers import build_logistic_pipeline
from labelkit.simulate.paper import make_paper_data, simulate_paper_crowd
from labelkit.training import baselines
from labelkit.training.sdv_adapter import SDV_MODELS, SdvSynthesizer

FIGURE = Path(__file__).parents[1] / "docs" / "images" / "paper.png"
SEED_COUNT = 10
TAUS = [0.0, 0.2, 0.4, 0.6, 0.8]
DEFAULT_TAU = 0.2
ALPHAS = [0.01, 0.05, 0.11, 0.15, 0.2]
SDV_EPOCHS = 30
NETWORKS = {
    "CrowdTeacher (paper)": lk.CrowdTeacher,
    "uniform perturbation": baselines.UniformPerturbation,
    "mean-certainty control": baselines.MeanPerturbation,
    "Co-teaching": baselines.CoTeaching,
    "base network": baselines.BaseNetwork,
    "CrowdLayer MW": baselines.CrowdLayerMW,
    "CrowdLayer VW": baselines.CrowdLayerVW,
    "simultaneous EM": baselines.SimultaneousEM,
    "Dr. Net": baselines.DoctorNet,
}
PERTURBED = list(NETWORKS)[:3]


def load_dataset(dataset, seed):
    if dataset == "synthetic":
        return make_paper_data(random_state=seed)
    features, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    return features, 1 - benign


def run_experiment(dataset, tau, seed):
    warnings.simplefilter("ignore")
    features, truth = load_dataset(dataset, seed)
    train, test, train_truth, test_truth = train_test_split(
        features, truth, test_size=0.2, stratify=truth, random_state=seed
    )
    votes = simulate_paper_crowd(train_truth, tau, random_state=seed).votes
    consensus, rows = lk.aggregate(votes, "dawid-skene"), []

    def record_score(figure, method, x, model):
        auprc = average_precision_score(test_truth, model.predict_proba(test)[:, 1])
        rows.append({"figure": figure, "method": method, "x": x, "seed": seed, "auprc": auprc})

    def fit_network(name, **options):
        return NETWORKS[name](recipe="paper", random_state=seed, **options).fit(train, consensus)

    density = round(2.68 - 1.68 * tau, 2)
    for name in NETWORKS:
        record_score(dataset, name, density, fit_network(name))
    any_positive = votes.groupby("item")["label"].max()
    for name, labels in [("logistic", consensus.labels), ("logistic, any vote positive", any_positive)]:
        record_score(dataset, name, density, build_logistic_pipeline(train).fit(train, labels[train.index]))
    default = lk.CrowdTeacher(random_state=seed).fit(train, lk.aggregate(votes, features=train))
    record_score(dataset, "CrowdTeacher (default)", density, default)
    if dataset == "synthetic" and tau == DEFAULT_TAU:
        for alpha in ALPHAS:
            for name in PERTURBED:
                record_score("alpha", name, alpha, fit_network(name, alpha=alpha))
        record_score("synthesizer", "none", 0, fit_network(PERTURBED[0], alpha=0.0))
        for name, synthesizer in {
            "copula": "copula",
            **{m: SdvSynthesizer(m, SDV_EPOCHS) for m in SDV_MODELS},
        }.items():
            record_score("synthesizer", name, 0, fit_network(PERTURBED[0], synthesizer=synthesizer))
    return rows


def margin(values):
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def compute_paired_gains(rows, reference):
    """Each method minus the reference, averaged within each seed."""
    wide = rows.pivot_table("auprc", "seed", "method")
    return wide.drop(columns=reference).sub(wide[reference], axis=0).agg(["mean", margin]).T


def draw_figure(results):
    figure = Figure(figsize=(13, 9), layout="constrained")
    (by_alpha, by_synthesizer), (synthetic, real) = figure.subplots(2, 2)
    methods = list(results.loc[results["figure"] == "synthetic", "method"].unique())
    for axes, name, title, label in [
        (by_alpha, "alpha", "Synthetic data, 2.34 labels per item", "perturbation α"),
        (synthetic, "synthetic", "Synthetic data", "labels per item"),
        (real, "breast cancer", "Breast cancer", "labels per item"),
    ]:
        for method, rows in results[results["figure"] == name].groupby("method", sort=False):
            curve, index = rows.groupby("x")["auprc"].agg(["mean", margin]), methods.index(method)
            x_offset = (index - 5) * 0.004 * np.ptp(curve.index)
            style = {"color": f"C{index % 10}" if index < 11 else "black", "marker": "osv^D<>PXph*"[index]}
            axes.errorbar(
                curve.index + x_offset, curve["mean"], curve["margin"], label=method, elinewidth=0.5, **style
            )
        axes.set(title=title, xlabel=label, ylabel="AUPRC")
    gains = compute_paired_gains(results[results["figure"] == "synthesizer"], "none")
    by_synthesizer.bar(gains.index, gains["mean"], yerr=gains["margin"], color="lightgrey")
    by_synthesizer.set(title="Gain by synthesizer", ylabel="AUPRC minus that without perturbation")
    figure.legend(*synthetic.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    FIGURE.parent.mkdir(exist_ok=True)
    figure.savefig(FIGURE, dpi=90)


if __name__ == "__main__":
    jobs = [
        (dataset, tau, seed)
        for dataset in ("synthetic", "breast cancer")
        for tau in TAUS
        for seed in range(SEED_COUNT)
    ]
    results = pd.DataFrame(
        [row for rows in Parallel(n_jobs=-1)(delayed(run_experiment)(*job) for job in jobs) for row in rows]
    )
    for name, rows in results.groupby("figure"):
        print_table(f"AUPRC: {name}", rows.pivot_table("auprc", "method", "x"))
        print_table(
            "Paired gains", compute_paired_gains(rows, "none" if name == "synthesizer" else PERTURBED[0])
        )
    draw_figure(results)
