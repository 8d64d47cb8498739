import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfwatch.bench.servers import traces
from perfwatch.bench.servers.arrivals import Arrival
from perfwatch.bench.servers.traces import read_trace

PLAIN = "seconds,prompt_tokens,output_tokens\n"
AZURE = "TIMESTAMP,ContextTokens,GeneratedTokens\n"
BURSTGPT = "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
SEMICOLONS = PLAIN.replace(",", ";")


def mooncake(time, prompt=1, output=1):
    return f'{{"timestamp": {time}, "input_length": {prompt}, "output_length": {output}, "hash_ids": [0]}}\n'


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("traces") / "trace.txt"

    def read(text, limit=None):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_trace(path, limit)

    return read


SAME_TRACE = {
    "plain": "\ufeff" + PLAIN + "1.125,1200,30\n2.625,64,9",
    "azure": AZURE + "2024-02-29 23:59:59.0000001,1200,30\n2024-03-01 00:00:00.5000001,64,9\n",
    "offsets": AZURE + "2024-03-01 00:00:00+00:00,1200,30\n2024-02-29T20:30:01.5-03:30,64,9\n",
    "twelve hours": AZURE + "3/19/2024 11:59:59 AM,1200,30\n19 Mar 2024 12:00:00.5 pm,64,9\n",
    "dotted dates": AZURE + '31.01.2024 23:59:59,1200,30\n"01.02.2024 0:00:00,5",64,9\n',
    "burstgpt": BURSTGPT + '1,a,5,0,5,failed\n3,a,1200,30,1230,"x,\ny"\n4,a,0,2,2,x\n4.5,b,64,9,73,x\n',
    "mooncake": mooncake(2500, 64, 9) + "\n" + mooncake(1000, 1200, 30),
    "spreadsheet": "\ufeffMay\r\nOutput Tokens;SECONDS;Prompt tokens\r\n30;0,125;1200\r\n;;\r\n9;1,625;64",
    "typed": "seconds  prompt_tokens  output_tokens\n0        1200           30\n1.5      64             9\n",
    "floats": PLAIN.replace(",", "\t") + "1700000000.1\t1.2e+03\t30.0\n1700000001.6\t64\t9\n",
}


@pytest.mark.parametrize("name", SAME_TRACE)
def test_formats_and_spellings(read, name):
    assert read(SAME_TRACE[name]) == [Arrival(0, 1200, 30), Arrival(1.5, 64, 9)]


REFUSED = {
    "line 2: TIMESTAMP '01/02/2024 10:00:00' is not an unambiguous": AZURE + "01/02/2024 10:00:00,1,1",
    "'2024-01-31 10:00' is not an unambiguous date and time with seconds": AZURE + "2024-01-31 10:00,1,1",
    "line 2: TIMESTAMP '1500'": AZURE + "1500,1,1",
    "give all a UTC offset": AZURE + "2024-01-31 10:00:00Z,1,1\n2024-01-31 10:00:01,1,1",
    "line 2: seconds '1,250' is ambiguous; write 1,2500 or 1250": SEMICOLONS + "1,250;1;1",
    "line 3: seconds '1.250' is ambiguous": SEMICOLONS + "0,5;1;1\n1.250;1;1",
    "line 2: ['0', '5', '1', '1'] does not fit": PLAIN + "0,5,1,1",
    "seconds 'nan' is not a time": PLAIN + "nan,1,1",
    "timestamp 'Infinity' is not a time": mooncake("Infinity"),
    "another unit; count seconds": PLAIN + "1700000000000,1,1",
    "another unit; count milliseconds": mooncake(1700000000),
    "prompt_tokens '-1' is not a length": PLAIN + "0,-1,1",
    "prompt_tokens '1.000' is not a length": PLAIN + "0,1.000,1",
    "output_tokens '1.5' is not a length": PLAIN + "0,1,1.5",
    "output_tokens '10000001' is not a length": PLAIN + "0,1,10000001",
    "input_length 'True' is not a length": mooncake(0, "true"),
    "two columns": "Seconds," + PLAIN,
    "no header": "timestamp,input_length,output_length\n0,1,1",
    "line 3: unexpected end of data": BURSTGPT + '0,a,1,1,2,"x\n1,a,1,1,2,x',
    "is not a request": mooncake("[" * 100_000),
    "line 2: over 1,000,000 characters": PLAIN + "1" * 1_000_001,
    "not UTF-8": PLAIN.encode("utf-16"),
    "no requests": "",
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(read, message):
    with pytest.raises(ValueError, match=rf"trace\.txt.*{re.escape(message)}"):
        read(REFUSED[message])


def test_bad_arguments(tmp_path):
    for path in (tmp_path, tmp_path / "missing.csv"):
        with pytest.raises(ValueError, match="give the path of a readable trace"):
            read_trace(path)
    for limit in (0, 1.5, True):
        with pytest.raises(ValueError, match="limit must be"):
            read_trace(tmp_path, limit)


def test_a_limit_stops_reading_early(read, monkeypatch):
    monkeypatch.setattr(traces, "MOST_LINES", 1100)
    text = PLAIN + "".join(f"{second},1,1\n" for second in range(1100))
    assert read(text, limit=2) == [Arrival(0, 1, 1), Arrival(1, 1, 1)]
    with pytest.raises(ValueError, match="line 1101: over 1,100 lines; pass a smaller limit"):
        read(text)


def test_a_limit_finds_the_earliest_of_a_file_sorted_newest_first(read):
    text = PLAIN + "".join(f"{second},{second},1\n" for second in range(1500, 0, -1))
    assert read(text, limit=2) == [Arrival(0, 1, 1), Arrival(1, 2, 1)]


lengths = st.integers(1, traces.MOST_TOKENS)


@given(
    st.lists(st.tuples(st.integers(0, 3) | st.integers(0, 10**8), lengths, lengths), min_size=1, max_size=8),
    st.none() | st.integers(1, 9),
)
def test_the_earliest_requests_come_back_in_order(read, rows, limit):
    kept = sorted(rows, key=lambda row: row[0])[:limit]
    expected = [Arrival((ms - kept[0][0]) / 1000, prompt, output) for ms, prompt, output in kept]
    assert read("".join(mooncake(*row) for row in rows), limit) == expected
    assert read(PLAIN + "".join(f"{ms / 1000},{p},{o}\n" for ms, p, o in rows), limit) == expected


@given(
    st.sampled_from(list(SAME_TRACE.values())), st.integers(0, 99), st.text('09.,;:-e"{[\n\0 ²', max_size=3)
)
def test_a_damaged_file_is_read_or_refused_by_name(read, text, back, damage):
    at = max(len(text) - back, 0)
    try:
        outcome = read(text[:at] + damage + text[at + 1 :])[0].seconds
    except ValueError as error:
        outcome = str(error)
    assert outcome == 0 or re.search(r"trace\.txt(, line \d+)?: .+; ", outcome)
