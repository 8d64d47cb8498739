import os
import sys

import pytest

from perfwatch.measure.builds.interpreter import Interpreter, InterpreterError


def test_an_answer_that_cannot_be_written_is_a_clear_error(tmp_path):
    cramped = tmp_path / "python"
    cramped.write_text(f'#!/bin/sh\nulimit -f 0\nexec "{sys.executable}" "$@"\n')
    cramped.chmod(0o755)
    with pytest.raises(InterpreterError, match="did not run as Python"):
        Interpreter.probe(str(cramped), os.environ)
