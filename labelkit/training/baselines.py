"""The paper's baselines, as scikit-learn classifiers. Those that use raw votes need a `Consensus` as `y`."""

import numpy as np

from labelkit.core.arrays import FloatArray
from labelkit.training.coteaching import CoTeachingObjective
from labelkit.training.crowdteacher import CrowdTeacher
from labelkit.training.estimator import NetworkClassifier
from labelkit.training.targets import Targets
from labelkit.training.vote_objectives import (
    DoctorNetObjective,
    MatrixCrowdLayer,
    SimultaneousEmObjective,
    VectorCrowdLayer,
)


class BaseNetwork(NetworkClassifier):
    """One hidden layer, trained on the consensus labels."""


class CoTeaching(NetworkClassifier):
    """Co-teaching with two networks of equal width, without perturbation."""

    _objective_type = CoTeachingObjective


class UniformPerturbation(CrowdTeacher):
    """CrowdTeacher with every row perturbed as if its certainty were 1; the paper's P_Coteach."""

    def _compute_perturbation_scale(self, targets: Targets) -> FloatArray:
        return np.ones_like(targets.certainty)


class MeanPerturbation(CrowdTeacher):
    """CrowdTeacher with every row perturbed by the mean certainty, as a control for per-row certainty."""

    def _compute_perturbation_scale(self, targets: Targets) -> FloatArray:
        return np.full_like(targets.certainty, targets.certainty.mean())


class CrowdLayerMW(NetworkClassifier):
    """A crowd layer with a matrix per annotator."""

    _objective_type = MatrixCrowdLayer


class CrowdLayerVW(NetworkClassifier):
    """A crowd layer with a vector per annotator."""

    _objective_type = VectorCrowdLayer


class SimultaneousEM(NetworkClassifier):
    """The network and the annotators' confusion matrices, fitted alternately by EM."""

    _objective_type = SimultaneousEmObjective


class DoctorNet(NetworkClassifier):
    """A head per annotator, averaged with learned weights."""

    _objective_type = DoctorNetObjective
