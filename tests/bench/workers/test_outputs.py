import numpy as np
import pytest
import torch

from perfwatch.bench.failures import CaseError
from perfwatch.bench.workers.outputs import check_against

EXPECTED = np.array([1.0, -2.0, -np.inf])


@pytest.mark.parametrize("as_output", [np.array, torch.tensor])
@pytest.mark.parametrize("as_reference", [np.array, torch.tensor])
class TestArrays:
    def test_rounding_is_allowed(self, as_output, as_reference):
        assert check_against(as_output(EXPECTED * 1.005), as_reference(EXPECTED), 0.01) is None

    @pytest.mark.parametrize(
        "wrong", [EXPECTED * 1.02, [1.0, np.nan, -np.inf], [1.0, -2.0, 0.0], [1.0, -2.0]]
    )
    def test_a_wrong_one_is_refused(self, as_output, as_reference, wrong):
        with pytest.raises(CaseError, match="wrong output"):
            check_against(as_output(wrong), as_reference(EXPECTED), 0.01)

    def test_token_ids_must_be_exact(self, as_output, as_reference):
        with pytest.raises(CaseError, match="1 elements differ"):
            check_against(as_output([50_000, 50_001]), as_reference([50_000, 50_000]), 0.01)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (None, "lacks 'logits'"),
        ({"logits": [1.0]}, "expected 2 items"),
        ({"logits": [1.0, "b"]}, r"\['logits'\]\[1\]"),
    ],
)
def test_the_wrong_part_is_named(output, message):
    with pytest.raises(CaseError, match=message):
        check_against(output, {"logits": [1.0, "a"]}, 0.01)
