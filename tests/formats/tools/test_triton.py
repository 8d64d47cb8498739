import pytest

from perfwatch.errors import InvalidError
from perfwatch.formats.catalogue import UnknownFormatError
from tests.fixtures.formats import Imported


@pytest.mark.parametrize(
    ("label", "metric", "value"),
    [("GB/s", "bandwidth", 2.5e9), ("TFLOPS", "flop_rate", 2.5e12), ("Time (ms)", "time", 2.5e-3)],
)
def test_the_label_marks_results_and_gives_their_unit(label, metric, value):
    imported = Imported(
        f"N,p,Ours ({label}),Theirs ({label})\n512.000000,0.100000,2.500000,3.0\n", name="norm"
    )
    assert imported.format == "triton"
    assert imported.cases == ["norm(n=512, p=0.1, provider=ours)", "norm(n=512, p=0.1, provider=theirs)"]
    result = imported.result(metric, provider="ours")
    assert (result.median, result.gating) == (pytest.approx(value), True)


def test_old_files_need_a_name_and_a_unit():
    text = "M,cuBLAS,Triton\n256.0,3.0,3.5\n"
    with pytest.raises(InvalidError, match="--name"):
        Imported(text, is_dry_run=False)
    with pytest.raises(InvalidError, match="--unit"):
        Imported(text, is_dry_run=False, name="matmul")
    result = Imported(text, is_dry_run=False, name="matmul", unit="TFLOPS").result(
        "flop_rate", provider="cublas"
    )
    assert (result.median, result.better) == (3e12, "higher")


@pytest.mark.parametrize(
    ("text", "params"),
    [
        ("M,N,K,mine,other\n8.0,8.0,16.0,1.5,2.0\n", {"m": "8", "n": "8", "k": "16", "provider": "mine"}),
        ("N_CTX,kind,Triton\n8,fp16,1.5\n", {"n_ctx": "8", "kind": "fp16", "provider": "triton"}),
        ("op,dropout,Triton (s)\nsum,0.1,1.5\n", {"op": "sum", "dropout": "0.1", "provider": "triton"}),
        ("D,d,Torch (jit)\n8,4,1.5\n", {"D": "8", "d": "4", "provider": "torch (jit)"}),
        ("Softmax;;\nSIZE;TRITON;Notes\n4.096;1,5;new\nTotal;1,5;\n", {"size": "4096", "provider": "triton"}),
    ],
)
def test_inputs_without_a_label(text, params):
    first = Imported(text).results[0]
    assert (first.params, first.trials) == (params, [[1.5]])


def test_repeated_inputs_are_cases_and_joined_files_are_trials():
    imported = Imported("M,Triton\n8.0,1.5\n8.0,2.5\n" * 2, name="k")
    assert imported.cases == ["k(m=8, provider=triton)", "k(m=8, occurrence=2, provider=triton)"]
    assert imported.results[1].trials == [[2.5], [2.5]]


def test_a_failure_beside_a_value_is_counted():
    imported = Imported("M,Triton\n8.0,1.5\nM,Triton\n8.0,0.0\n")
    assert imported.left_out == {"failed rows beside measured ones": 1}


@pytest.mark.parametrize("cell", ["", "0.000000", "inf"])
def test_a_failure_is_no_value(cell):
    assert Imported(f"N,Triton (ms)\n8.0,{cell}\n").result("time").status == "failed"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("M,splits,Triton\n8.0,2.0,1.5\n16.0,4.0,2.5\n", "line 1: 'splits' could be an input or a result"),
        ("size,v2,Triton\n8.0,1.5,2.5\n", "'v2' could be an input or a result"),
        ("M,Triton,K\n8.0,1.5,2.0\n", "'K' could be an input or a result"),
        ("Torch,Triton,size\n1.0,2.0,8.0\n", "put the inputs first"),
        ("M,Triton,Triton\n8.0,1.5,2.5\n", "taken already"),
        ("M,Triton\n8.0,1.5\n#REF!,2.5\n", "line 3: '#REF!' is no input"),
        ("M,Triton\n8.000,10.500\n16.000,12", "line 3: '12' lacks decimals; the file is cut short"),
        ("M,Triton\n8.0,1,5\n", "line 2: the header has 2 cells"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InvalidError, match=message):
        Imported(text)


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.0,2.5\n",
        "n,loss,time (s)\n1,0.5,12.3\n2,0.4,12.1\n",
        "step,loss\n1.0,2.5\n",
        "year,torch,jax\n2020,1.5,2.5\n",
        "size,price\n10,2.5\n",
        "runner,lap (s)\nAda,61.5\n",
        "N,mean (ms),stddev (ms)\n8.0,1.5,0.1\n",
        "index,power.draw [W]\n0,71.5\n",
    ],
)
def test_other_tables_are_not_taken_for_it(text):
    with pytest.raises(UnknownFormatError):
        Imported(text)
