import re
import sys

import pytest

from perfwatch.measure.profilers.mangling import is_same_kernel, mangled_pattern
from perfwatch.model.fields import storable

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names are demangled by libstdc++")

LOOP = "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_{}IfEESt5arrayIPcLm3EEEEviT0_T1_"
ADD, FILL = LOOP.format("15CUDAFunctor_add"), LOOP.format("11FillFunctor")
NAMES = {
    ADD: "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, "
    "std::array<char*, 3ul> >(int, at::native::CUDAFunctor_add<float>, std::array<char*, 3ul>)",
    "_ZN12_GLOBAL__N_13addEPKjd": "(anonymous namespace)::add(unsigned int const*, double)",
    "_ZN5gemvx6kernelIfEENSt9enable_ifILb1EvE4typeET_": "std::enable_if<true, void>::type "
    "gemvx::kernel<float>(float)",
    "_Z3runIZ4stepvEUlfE_EvT_": "void run<step()::{lambda(float)#1}>(step()::{lambda(float)#1})",
    "f": "f",
    "_Znot_mangled": "_Znot_mangled",
    "k.*|é:": "k.*|é:",
}


def matches(names, mangled):
    return bool(re.search(mangled_pattern(names).encode(), mangled.encode()))


@pytest.mark.parametrize("mangled", NAMES)
def test_a_name_finds_its_own_kernel_alone(mangled):
    kernels = [*NAMES, FILL, "f2", "elf"]
    assert [each for each in kernels if matches([NAMES[mangled]], each)] == [mangled]
    assert [each for each in kernels if is_same_kernel(each, NAMES[mangled])] == [mangled]


def test_several_names_make_one_pattern_without_a_colon():
    assert all(matches(NAMES.values(), mangled) for mangled in NAMES)
    assert ":" not in mangled_pattern(NAMES.values())


def test_a_name_that_was_cut_short():
    whole = "_Z5000" + "k" * 5000 + "v"
    assert matches([storable(whole)], whole)
    assert is_same_kernel(whole, storable(whole))
    assert len(mangled_pattern([storable(whole)])) < 200
    assert matches(["void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunc…"], ADD)
