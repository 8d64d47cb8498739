import shlex

import pytest

from perfwatch.model.redacting import Redactor


@pytest.mark.parametrize(
    ("name", "value", "stored"),
    [
        ("VLLM_ATTENTION_BACKEND", "FLASHINFER", "FLASHINFER"),
        ("MAX_TOKENS", "4096", "4096"),
        ("TOKENIZERS_PARALLELISM", "false", "false"),
        ("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True", "expandable_segments:True"),
        ("PYTHONPATH", "/opt/triton-3.6", "/opt/triton-3.6"),
        ("--long-prefill-token-threshold", "2048", "2048"),
        ("-O", '{"pass_config": {"enable_fusion": true}}', '{"pass_config": {"enable_fusion": true}}'),
        ("-O.pass_config.fuse", "attention", "attention"),
        ("DB_PASS", "1234", "(hidden)"),
        ("HF_TOKEN", "x", "(hidden)"),
        ("aws_secret_access_key", "x", "(hidden)"),
        (
            "INDEX",
            "https://me:pw@host/simple?token=abc&page=2",
            "https://(hidden)@host/simple?token=(hidden)&page=2",
        ),
        ("HUB", "hf_" + "a" * 20, "(hidden)"),
        ("--accessKey", "abc", "(hidden)"),
        ("UPLOAD", "pw_" + "a-" * 22, "(hidden)"),
        ("HEADER", "Authorization: token abc", "Authorization: (hidden)"),
        ("ANYTHING", "0123456789abcdef" * 2, "(hidden)"),
        ("CONFIG", '{"password": "hunter2", "size": 8}', '{"password": "(hidden)", "size": 8}'),
    ],
)
def test_only_what_looks_like_a_secret_is_hidden(name, value, stored):
    assert Redactor().value(name, value) == stored


def test_arguments_and_commands_keep_their_flags():
    words = ["--max-tokens", "8", "--api-key", "one", "two", "--hf-token=three", "model", "--eager"]
    assert shlex.split(Redactor().words(words)) == [
        *("--max-tokens", "8", "--api-key", "(hidden)", "(hidden)", "--hf-token=(hidden)", "model", "--eager")
    ]
    assert Redactor().command("bwrap --setenv HF_TOKEN abc --setenv A b") == (
        "bwrap --setenv HF_TOKEN (hidden) --setenv A b"
    )
    assert Redactor().command("NPM_TOKEN=abc make && tool --password 'xyz' > log") == (
        "NPM_TOKEN=(hidden) make && tool --password '(hidden)' > log"
    )


@pytest.mark.parametrize("secret", ["p&ssw0rd", "x,y", "x y z", "xy"])
def test_the_whole_of_a_secret_is_hidden_on_both_sides(secret):
    redactor = Redactor()
    for _ in ("base", "head"):
        assert shlex.split(redactor.words([f"--password={secret}"])) == ["--password=(hidden)"]
        for command in ('DB_PASSWORD="{}" make', """sh -c "tool --password '{}' | tee log" """):
            assert redactor.command(command.format(secret)) == command.format("(hidden)")


@pytest.mark.parametrize(
    "line",
    [
        "error: unrecognized arguments: --hf-token {} --port 8000",
        "non-default args: {{'api_key': ['{}'], 'max_tokens': 1000000}}",
        "Command '['serve', '--api-key', '{}']' returned non-zero exit status 1",
        "KeyError: 'weights'; --api-key is required; password={}",
    ],
)
def test_a_log_loses_its_secret_and_nothing_else(line):
    assert Redactor().log(line.format("hunter22")) == line.format("(hidden)")
