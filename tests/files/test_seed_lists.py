import pytest

from rollscope.errors import BadInput
from rollscope.files.seed_lists import read_seeds


@pytest.mark.parametrize(
    "content",
    [
        b"3\n8\n10412\n",
        b"# Seeds on which a, b fails: seeds 0, 1\r\n3\r\n\r\n8 # the latch\r\n10412",
        b"Failing seeds of run 12\nSeed\n3,\n8,\n,\n10412,\n",
        b'\xef\xbb\xbf"seed"\n"3"\n"8"\n"10412"\n',
        "seed\n3.0\n8.0\n10412.0\n".encode("utf-16"),
        b"[3, 8, 10412]",
        b"3;8\t10412",
    ],
)
def test_a_file_as_people_save_it(content, tmp_path):
    (tmp_path / "seeds.txt").write_bytes(content)
    assert read_seeds(str(tmp_path / "seeds.txt")) == read_seeds("3, 8,10412") == [3, 8, 10412]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed,return\n3,500\n", "line 1 holds more than a title"),
        (",seed\n0,3\n1,8\n", "line 1 holds more than a title"),
        ("id\tscore\n3\t500\n", "line 1 holds more than a title"),
        ("seeds: 3, 8\n21\n", "line 1 holds more than a title"),
        ("3\n10,412\n", "line 2: 10,412 may be one seed or several"),
        ("3,0\n8,0\n", "line 1: 3,0 may be one seed or several"),
        ("3\n-8\n", "line 2: -8 is not a seed"),
        ("3\n8.5\n", "line 2: 8.5 is not a seed"),
        ("3\ntotal\n", "line 2: total is not a seed"),
        ("1,000,412", "line 1: 000 is not a seed"),
        ("# none\n", "holds no seeds"),
    ],
)
def test_what_is_ambiguous_is_refused(text, message, tmp_path):
    (tmp_path / "seeds.txt").write_text(text)
    with pytest.raises(BadInput, match=message):
        read_seeds(str(tmp_path / "seeds.txt"))
