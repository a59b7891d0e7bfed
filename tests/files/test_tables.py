import codecs

import numpy as np
import pytest

from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.files.tables import read_table

CLEAN = "step,episode_reward,note\n0,-1.5,a\n1000,1234.25,b\n2000000,,c\n3000000,0.125,d\n"
SEMICOLONS = CLEAN.replace(",", ";")
RESAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": 'step,episode_reward\n0,"-1,5"\n1000,"1234,25"\n2000000,\n3000000,"0,125"\n',
    "German": "step;episode_reward\n0;-1,5\n1.000;1.234,25\n2.000.000;#NV\n3,00E+06;0,125\n",
    "French": "step;episode_reward\n0;−1,5\n1\u202f000;1\u00a0234,25\n2 000 000;\n3 000 000;12,5 %\n",
    "Swiss": "step;episode_reward\n0;-1.5\n1’000;1'234.25\n2'000'000;\n3'000'000;.125\n",
    "accounting": 'step,episode_reward\n0,(1.5)\n"1,000","1,234.25"\n"2,000,000",-\n"3,000,000",0.125\n',
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "BOM and CRLF": codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n").encode(),
    "title rows": "sep=;\nRun 3, seed 1;;\n;;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\n", "\n,,\n\n"),
    "letter case": CLEAN.replace("step,episode_reward", '"STEP", Episode Reward '),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "short rows": CLEAN.replace(",,c", ""),
    "repeated header": CLEAN.replace("b\n", "b\nstep,episode_reward,note\n"),
    "total and note": CLEAN + "Total,1232.875,\nExported on Monday\n",
    "no last newline": CLEAN.rstrip(),
    "half-written row": CLEAN + "4000000,12",
    "long cell": CLEAN.replace(",b", ',"' + "1.0, " * 50_000 + '"'),
}


def is_header(keys):
    return "step" in keys


@pytest.mark.parametrize("kind", RESAVED)
def test_a_resaved_table_reads_like_the_clean_one(kind, file_of):
    table = read_table(file_of(RESAVED[kind]), is_header)
    assert "episode_reward" in table and "reward" not in table
    np.testing.assert_array_equal(table.numbers("step"), [0, 1000, 2e6, 3e6])
    np.testing.assert_array_equal(table.numbers("episode_reward"), [-1.5, 1234.25, np.nan, 0.125])


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("step;r\n1.500;0,5\n2.250;1\n", [1500, 2250]),
        ("step;r\n1.500;0.5\n2.250;1\n", [1.5, 2.25]),
        ('step,r\n"1,500",0.5\n"2,250",1\n', [1500, 2250]),
        ("step,r\n1.500,5\n2.250,1\n", [1.5, 2.25]),
    ],
)
def test_other_cells_settle_a_doubtful_mark(text, steps, file_of):
    assert read_table(file_of(text), is_header).numbers("step").tolist() == steps


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step;r\n1;5\n2;1,500\n", r"line 3: r is '1,500'.*decimals or thousands"),
        ('step,r\n1,"1,500"\n', r"line 2: r is '1,500'.*decimals or thousands"),
        ("step;r\n1;0.5\n2;0,5\n", r"line 3: r is '0,5'.*another decimal mark"),
        ("title\n\nstep;r\n1;01.Mai\n", r"line 4: r is '01.Mai', which is not a number"),
        ("step,r\n1,0,5\n", r"line 2: there are 3 values under 2 column names"),
        ("step,r,R\n1,2,3\n", r"2 columns named r"),
    ],
)
def test_what_cannot_be_settled_is_named(text, message, file_of):
    with pytest.raises(BadInput, match=rf"log\.csv.*{message}"):
        read_table(file_of(text, "log.csv"), is_header).numbers("r")


def test_other_files_are_not_claimed(file_of):
    for content in (b"", b"a,b\n1,2\n", b"\x00\x01\nstep,r\n1,2\n"):
        assert read_table(file_of(content), is_header) is None


def test_short_rows_under_a_wide_header_count_in_full(file_of, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_CELLS", 10_000)
    with pytest.raises(BadInput, match="more than 10,000 cells"):
        read_table(file_of("step" + ",x" * 200 + "\n" + "1\n" * 200), is_header)
