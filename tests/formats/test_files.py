import pytest

from perfwatch.formats.draft import Given
from perfwatch.formats.files import files_at
from perfwatch.tracking.importing.reading import read
from tests.fixtures.documents import sha

TABLE = "commit,benchmark,value,unit\n" + "".join(f"{sha(n)},gemm,{n},s\n" for n in range(3))
RECORDS = '{"version": 1, "commit_hash": "abcdef12", "params": {}, "results": {"a.time_b": 1}}\n' * 3


@pytest.mark.parametrize("content", [TABLE, RECORDS], ids=["table", "asv"])
def test_a_limit_on_results_counts_all_the_runs_of_a_file(tmp_path, content):
    (path := tmp_path / "file").write_text(content)

    def reading(most_results):
        with files_at(path, "file", tmp_path, most_results=most_results) as (file,):
            return read(file, Given())

    assert len(reading(3).runs) == 3
    assert "may hold 2 results" in str(reading(2))
