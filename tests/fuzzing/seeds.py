"""Sound inputs, most of them from the parsers' own tests."""

from tests.bench.servers import test_streams as streams
from tests.bench.servers import test_traces as traces
from tests.fixtures.asv_results import results_file, timed
from tests.fixtures.documents import document, sha
from tests.fixtures.simulated_gpu import Simulated
from tests.formats.tools import test_aiperf as aiperf
from tests.formats.tools import test_bencher as bencher
from tests.formats.tools import test_github_action_benchmark as action
from tests.formats.tools import test_github_action_custom as custom
from tests.formats.tools import test_google_benchmark as google
from tests.formats.tools import test_guidellm as guidellm
from tests.formats.tools import test_llama_bench as llama_bench
from tests.formats.tools import test_ncu as ncu
from tests.formats.tools import test_nsys as nsys
from tests.formats.tools import test_nvbench as nvbench
from tests.formats.tools import test_pytest_benchmark as pytest_benchmark
from tests.formats.tools import test_sglang as sglang
from tests.formats.tools.test_vllm_latency import LATENCY
from tests.formats.tools.test_vllm_serve import SERVE
from tests.formats.tools.test_vllm_throughput import OFFLINE
from tests.tracking.explanations import test_files as nsight

FILES = {
    "perfwatch": [document()],
    "aiperf": [aiperf.EXPORT, aiperf.EXPORT | {"input_config": aiperf.PHASED_CONFIG}],
    "asv": [results_file(sha(1), {"time_a": [*timed(2.0), [[1.0, 2.0, 4.0]]]})],
    "bencher": [bencher.VERSION_0, bencher.VERSION_1],
    "github-action-benchmark": [
        action.history(*(action.entry(action.bench(), tool=tool) for tool in ("go", "googlecpp")))
    ],
    "github-action-custom": [custom.BENCHES],
    "google-benchmark": [google.report(google.row(misses=1), google.aggregate("mean", 1.0, misses=1))],
    "guidellm": [guidellm.REPORT, guidellm.FIRST_VERSION, {"benchmarks": [guidellm.UNVERSIONED]}],
    "llama-bench": [[llama_bench.ROW | {"devices": "CUDA0"}], llama_bench.ROW],
    "ncu": [ncu.RAW, ncu.DETAILS + ncu.row("Duration", "ms", "2") + ncu.row("Duration", "us", "3", 1)],
    "nsys": [nsys.KERNELS, nsys.CALLS + "\n" + nsys.KERNELS],
    "nvbench": [
        nvbench.report(nvbench.MARCH_2021),
        nvbench.report(nvbench.DECEMBER_2021),
        nvbench.report([nvbench.state(nvbench.summary(nvbench.COLD_MEAN, 1), nvbench.sample_file("a"))]),
    ],
    "plain-csv": [
        "\ufeffsep=;\r\nNightly;;\r\n\r\nSHA;Test;Time (ms)\r\nabc1234;decode;1.234,5\r\nTotal;;1.234,5\r\n",
        "commit,testbed,date,branch,subject,benchmark,batch,value,unit,success\n"
        "fff1234,H100,02/01/2024 09:30,main,Fuse it,a,8,1,s,TRUE\naaa1234,H100,13/01/2024,,,a,8,2 ms,,TRUE\n",
    ],
    "pytest-benchmark": [pytest_benchmark.report(pytest_benchmark.benchmark(data=[1, 2, 3]))],
    "sglang": [sglang.LINE | {"server_info": sglang.SERVER}],
    "triton": ["N,p,Ours (GB/s),Theirs (GB/s)\n512.000000,0.100000,2.500000,3.0\n1024.0,0.1,5.0,6.0\n"],
    "vllm-latency": [LATENCY],
    "vllm-serve": [SERVE | {"ttfts": [0.2], "itls": [[0.01]], "median_itl_ms": 10, "cache": "on"}],
    "vllm-throughput": [OFFLINE],
}
NSYS_KERNELS = nsight.nsys(nsight.STEP)
NCU_COUNTERS = nsight.ncu([("attend", 132, 20, 80), ("attend", 132, 21, 81), ("_rmsnorm", 8, 2, 5)])
SETTINGS = {
    "perfwatch.toml": """threshold = "2%"
budget = "5m"
gpu_hour_price = 2.5
paths = ["src"]
wheel = "dist/{sha}/engine.whl"
wrapper = "run --image 'engine:{sha}'"
env = {FLAG = "1"}
[[cases]]
match = "^decode(.+){1,2}$"
tolerance = 0.05
[pull_requests]
tags = "quick"
paths = {"csrc/**" = ["kernel"]}
""",
    "asv.conf.json": {"benchmark_dir": "suite", "default_benchmark_timeout": 5, "repo_subdir": "python"},
}
REQUESTS = list(traces.SAME_TRACE.values())
_EVENTS = [
    streams.event(each)
    for each in (
        streams.text("a"),
        streams.delta(content="é"),
        streams.END,
        streams.usage(2),
        b"data: [DONE]",
    )
]
STREAMS = [
    streams.OK + b"\r\n" + b"".join(_EVENTS),
    streams.OK + b"Transfer-Encoding: chunked\r\n\r\n" + b"".join(map(streams.chunk, [*_EVENTS, b""])),
    b'HTTP/1.1 400 Bad\r\nContent-Length: 32\r\n\r\n{"error": {"message": "No room"}}',
]
KERNEL_NAMES = [
    nsight.LOOP.format("CUDAFunctor_add"),
    "void cutlass::Kernel2<cutlass_80_simt_sgemm_128x64_8x5_tn_align1>(Params)",
    "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEEEEviT0_",
    "triton_poi_fused_add_mul_12",
]
COMMAND = "HF_TOKEN=hf_0123456789 serve --api-key 'a b' --url=https://me:word@host/x?token=abc"


def profiler_trace():
    gpu = Simulated()

    def step(gpu):
        gpu.launch(("gemm", 40, {"grid": [2, 66, 1], "shared memory": 512}))
        gpu.replay([("attention", 30)])
        gpu.wait()

    gpu.call(step)
    return {"traceEvents": gpu.events}
