import numpy as np
import pytest

from labelkit.models.components import KernelComponents
from labelkit.models.encoding import TableEncoder


@pytest.mark.parametrize(("first_scale", "is_dominant"), [(10, True), (1_000, False)])
def test_relative_scales_are_kept_only_if_columns_share_a_unit(rng, first_scale, is_dominant):
    features = rng.normal(size=(400, 60)) * np.append(first_scale, np.ones(59))
    encoder = TableEncoder.fit(features)
    values = KernelComponents(encoder.transform(features), np.arange(400), encoder.scales).values
    assert (values**2).sum(axis=1).mean() == pytest.approx(1, abs=1e-4)
    assert (abs(np.corrcoef(values[:, -1], features[:, 0])[0, 1]) > 0.9) == is_dominant
