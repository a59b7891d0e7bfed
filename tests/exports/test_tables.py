import csv
import json

import pytest

from rollscope.analysis.json_output import run_document
from rollscope.errors import BadInput, Notice
from rollscope.workspace.exporting import export
from rollscope.workspace.workspace import Workspace
from tests.working import played, toy_file

pytest_plugins = ["tests.working"]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_csv_has_a_row_for_each_episode_of_each_workspace(inline, tmp_path):
    toy = toy_file(tmp_path / "a.toy", -3)
    first = played(inline, toy, name="Zoë, 東京", episodes=3, env_args={"fault": "raise", "at": 1})
    with Workspace(tmp_path / "other", inline=True) as other:
        second = played(other, episodes=2, success="return:2")
        export([(inline, first.run), (other, second.run)], tmp_path / "e.CSV")
    rows = rows_of(tmp_path / "e.CSV")
    assert (tmp_path / "e.CSV").read_bytes().startswith(b"\xef\xbb\xbfrun,name,env,")
    assert [row["return"] for row in rows] == ["-2.0", "", "-6.0", "1.0", "2.0"]
    assert [row["success"] for row in rows] == ["", "", "", "False", "True"]
    assert [row["run"] for row in rows] == [first.run.id] * 3 + [second.run.id] * 2
    assert rows[0]["name"] == "Zoë, 東京" and "1 episode failed" in rows[0]["warnings"]
    assert rows[1]["status"] == "error" and "gearbox" in rows[1]["error"]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+1", "-1", "@A1", " =1", '"=1', "＝1")),
        ("\t=1", "'\t'=1"),
        ("a;=1+1", "a;'=1+1"),
        ("a\n=1+1", "a\n'=1+1"),
        ("lr=1e-3", "lr=1e-3"),
    ],
)
def test_text_is_never_a_formula(inline, tmp_path, text, cell):
    run = played(inline, name=text, episodes=1).run
    inline.store.runs.update(run.id, warnings=(Notice("odd", text),))
    export([(inline, inline.store.runs.get(run.id))], tmp_path / "e.csv")
    [row] = rows_of(tmp_path / "e.csv")
    assert row["name"] == row["warnings"] == cell


def test_json_of_one_run_and_of_several(inline, tmp_path):
    results, target = [played(inline, episodes=count) for count in (1, 2)], tmp_path / "e.json"
    documents = json.loads(json.dumps([run_document(result) for result in results]))
    export([(inline, results[0].run)], target)
    assert json.loads(target.read_text()) == documents[0]
    export([(inline, result.run) for result in results], target)
    assert json.loads(target.read_text()) == {"format_version": 1, "runs": documents}


def test_refusals(inline, tmp_path):
    pair = (inline, played(inline, episodes=1).run)
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "file").touch()
    for runs, name, message in [
        ([pair], "e.xlsx", "End it in"),
        ([], "e.csv", "at least one"),
        ([pair], "folder.csv", "is a folder"),
        ([pair], "file/e.csv", "cannot be written"),
    ]:
        with pytest.raises(BadInput, match=message):
            export(runs, tmp_path / name)
