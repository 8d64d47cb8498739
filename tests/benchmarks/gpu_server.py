"""`transformers serve` on a GPU: its energy through the real command, then a stranger on the card.

python -m tests.benchmarks.gpu_server [--seconds 145] [--layers 4] [--width 2048]

It needs no network. Besides transformers and accelerate, the server imports fastapi, uvicorn and openai.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress

import psutil

from perfwatch.bench.servers.prompts import WORDS
from perfwatch.measure.hardware.machine import Machine
from perfwatch.model.run import Run
from tests.benchmarks.scratch import workspace

SHOWN = (
    *("throughput", "energy_per_request", "energy_per_token", "power", "time", "ttft_mean", "tpot_mean"),
    *("output_length", "prompt_length", "failed_requests", "startup_time"),
)
VOIDING_SECONDS = 20  # what the second run takes, apart from one start of the server

# transformers imports whichever of these it finds, which takes seconds.
IMPORT_LESS = """
import sys
sys.modules.update(dict.fromkeys(["sklearn", "torchvision", "torchaudio", "timm", "peft", "jax", "cv2"]))
"""
MAKE_MODEL = """
import tokenizers, torch, transformers
folder, layers, width, *words = sys.argv[1:]
vocabulary = {word: number for number, word in enumerate(["unknown", *words])}
tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "unknown"))
tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
config = transformers.LlamaConfig(
    vocab_size=len(vocabulary), hidden_size=int(width), intermediate_size=4 * int(width),
    num_hidden_layers=int(layers), num_attention_heads=int(width) // 64,
    eos_token_id=None,  # the server has no ignore_eos
)
transformers.LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)
"""
SERVE = "from transformers.cli.transformers import app\napp()\n"
SUITE = """
from perfwatch import bench

# cuDNN's attention would be compiled for each length.
COMMAND = ["python", "serve.py", "serve", {model!r}, "--device", {device!r}, "--attn-implementation", "eager"]


class Transformers:
    params, param_names = [1, 4], ["concurrency"]

    @bench.server([*COMMAND, "--host", "127.0.0.1", "--port", "{{port}}"], needs=bench.Needs(gpus={gpus}))
    def track_serve(self, concurrency):
        return bench.Load(8, concurrency, prompt_tokens=128, output_tokens=64, warm_up=1)
"""
SETTINGS = 'preload = ["json"]\ngpu_hour_price = 2.50\nenv = {HF_HUB_OFFLINE = "1", OMP_NUM_THREADS = "1"}\n'
STRANGER = """
import ctypes, sys
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
print("on the card", flush=True)
sys.stdin.read()
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=145, help="after which it gives up")
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--width", type=int, default=2048)
    chosen = parser.parse_args()
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"gave up after {chosen.seconds} s"))
    signal.alarm(chosen.seconds)
    deadline = time.monotonic() + chosen.seconds
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    has_gpu = Machine.detect(os.environ).gpu is not None

    with workspace() as space, tempfile.TemporaryDirectory(prefix="perfwatch-model-") as model:
        shape = [str(chosen.layers), str(chosen.width)]
        subprocess.run([sys.executable, "-c", IMPORT_LESS + MAKE_MODEL, model, *shape, *WORDS], check=True)
        suite = SUITE.format(model=model, device="cuda:0" if has_gpu else "cpu", gpus=int(has_gpu))
        files = {"serve.py": IMPORT_LESS + SERVE, "benchmarks/serving.py": suite, "perfwatch.toml": SETTINGS}
        space.commit("Serve a model", files)

        alone = measured(space, "Alone")
        found = {each.metric: each for each in alone.results if each.status == "ok"}
        if "startup_time" not in found:
            sys.exit("the server was not measured")
        if not has_gpu:
            return print("\nWithout a GPU there is no energy, and no card for a stranger.")

        # It comes while requests are served if there is time for that, and otherwise at the server's start.
        delay = found["startup_time"].median + 1
        delay *= deadline - time.monotonic() > delay + VOIDING_SECONDS
        with Stranger(delay) as stranger:
            crowded = measured(space, "With a stranger", "--force")
        is_voided = all(
            "another process was using the GPU" in (each.reason or "") for each in crowded.results
        )
        checks = {
            "J/request was measured": "energy_per_request" in found,
            f"the stranger, pid {stranger.pid}, voided every case": is_voided,
            "no server is left": not any(map(is_server, psutil.process_iter())),
        }
    print("", *(f"{'yes' if holds else 'NO '}  {claim}" for claim, holds in checks.items()), sep="\n")
    return sys.exit(not all(checks.values()))


def measured(space, title, *flags):
    printed, seconds = space.perfwatch("run", "HEAD", *flags)
    run = Run.model_validate(printed["runs"][0])
    print(f"\n{title}: {seconds:.0f} s from start to exit, on {run.testbed.label}")
    for each in (each for each in run.results if each.metric in SHOWN):
        values = "  ".join(f"{trial[0]:9.4g}" for trial in each.trials)
        outcome = f"{values}  {each.unit}" if values else f"{each.status}: {each.reason}"
        print(f"  concurrency {each.params.get('concurrency')}  {each.metric:19}{outcome}", flush=True)
    return run


def is_server(process):
    with suppress(psutil.Error):
        return process.cmdline()[1:3] == ["serve.py", "serve"]
    return False


class Stranger(threading.Thread):
    """A child of this script, as perfwatch is, and so none of perfwatch's descendants."""

    def __init__(self, delay):
        super().__init__()
        self.pid, self._delay, self._dismissed = None, delay, threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._dismissed.set()
        self.join()

    def run(self):
        while not any(map(is_server, psutil.Process().children(recursive=True))):
            if self._dismissed.wait(0.1):
                return
        if self._dismissed.wait(self._delay):
            return
        with subprocess.Popen([sys.executable, "-c", STRANGER], stdin=subprocess.PIPE) as process:
            self.pid = process.pid
            print(f"A stranger starts, {self._delay:.0f} s after the server did", flush=True)
            self._dismissed.wait()


if __name__ == "__main__":
    main()
