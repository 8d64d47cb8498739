"""Whether wrapped commands are judged on the GPU: a program built by nvcc, alone and under Nsight Compute.

python -m tests.benchmarks.gpu_commands
"""

import sys

from tests.benchmarks.scratch import show_comparison, workspace

PROGRAM = r"""
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void mix(float* values, int steps) {
    float value = values[blockIdx.x * blockDim.x + threadIdx.x];
    for (int step = 0; step < steps; step++) value = value * 0.999f + 0.5f;
    values[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

float median_microseconds(float* values, int steps, int launches) {
    cudaEvent_t start, end;
    cudaEventCreate(&start), cudaEventCreate(&end);
    std::vector<float> times(launches);
    for (float& time : times) {
        cudaEventRecord(start);
        mix<<<16384, 256>>>(values, steps);
        cudaEventRecord(end), cudaEventSynchronize(end);
        cudaEventElapsedTime(&time, start, end);
    }
    std::sort(times.begin(), times.end());
    return 1000 * times[launches / 2];
}

int main(int, char** arguments) {
    float* values;
    cudaMalloc(&values, 16384 * 256 * sizeof(float));
    cudaMemset(values, 1, 16384 * 256 * sizeof(float));
    float edited = median_microseconds(values, STEPS, atoi(arguments[1]));
    float untouched = median_microseconds(values, 4000, atoi(arguments[1]));
    printf(R"([{"name": "edited", "unit": "us", "value": %f}, )", edited);
    printf(R"({"name": "untouched", "unit": "us", "value": %f}])" "\n", untouched);
    return cudaGetLastError();
}
"""
SUITE = """
from perfwatch import bench

@bench.command(needs=bench.Needs(gpus=1), tags=["alone"])
def track_program():
    return ["./mix", 300]

@bench.command(needs=bench.Needs(gpus=1))
def track_under_ncu():
    report = ["--csv", "--log-file", "{output}", "--metrics", "gpu__time_duration.sum"]
    return ["ncu", "--clock-control", "none", "--launch-count", 1, *report, "./mix", 1]
"""
SETTINGS = 'build = "nvcc -O2 -arch=native -o mix mix.cu"\n'


def files(steps):
    program = PROGRAM.replace("STEPS", str(steps))
    return {"mix.cu": program, "benchmarks/wrapped.py": SUITE, "perfwatch.toml": SETTINGS}


if __name__ == "__main__":
    with workspace() as space:
        base, head = space.commit("Start", files(4000)), space.commit("Take 3% more steps", files(4120))
        compared, seconds = space.perfwatch("compare", base, head, "--tag", "alone")
        show_comparison("3% more steps in one kernel", compared, seconds)
        measured, seconds = space.perfwatch("run")
    print(f"\nrun: {seconds:.1f} s")
    results = measured["runs"][0]["results"]
    for result in results:
        print(*(result[key] for key in ("benchmark", "metric", "status", "reason", "trials", "telemetry")))
    verdicts = {row["benchmark"]: row["verdict"] for row in compared["results"]}
    is_right = verdicts == {"edited": "regression", "untouched": "unchanged"}
    sys.exit(not is_right or any(result["status"] != "ok" for result in results))
