import os
import subprocess
import sys

import pytest

from perfwatch.bundled import bundled
from perfwatch.tracking.demo import Edit, reference_files


def test_the_triton_kernel_in_its_interpreter():
    pytest.importorskip("triton")
    script = """if True:
        import torch
        from reference.norm_triton import fused_rms_norm
        for shape in ((3, 64), (2, 5, 100)):
            x, weight = torch.randn(*shape).transpose(0, -2), torch.randn(shape[-1])
            wanted = torch.nn.functional.rms_norm(x, shape[-1:], weight, 1e-5)
            torch.testing.assert_close(fused_rms_norm(x, weight, 1e-5), wanted)
    """
    variables = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": str(bundled("suites"))}
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_case_notices_wrong_code(project):
    files = reference_files()
    for edit in (
        Edit("gemm", "F.linear(x, weight)", "F.linear(x, weight.flip(0))"),
        Edit("norm", "EPSILON) * weight", "EPSILON)"),
        Edit("attention", "(grouped, keys, values)", "(grouped, keys[:, :, 8:], values[:, :, 8:])"),
    ):
        files = edit.applied_to(files)
    project.commit(files)
    (run,) = project.json("run", exits=1)["runs"]
    assert len(run["results"]) == 7
    assert all("wrong" in result["reason"] for result in run["results"])
