import collections

import pytest
import yaml

from rollscope.errors import BadInput
from rollscope.files.records import Global
from rollscope.files.text import read_json, read_text, read_yaml


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_editor_gives_the_same_content(encoding, newline, file_of):
    def saved(text):
        return file_of(text.replace("\n", newline).encode(encoding))

    assert read_text(saved("a\ncafé")) == "a\ncafé"
    assert read_json(saved('{\n"name": "été"\n}\n')) == {"name": "été"}
    assert read_yaml(saved("name: été\nsizes:\n- 64\n")) == {"name": "été", "sizes": [64]}


def test_yaml_as_training_scripts_dump_it(file_of):
    shared = [64, 64]
    settings = collections.OrderedDict(pi=shared, vf=shared, clip=(0.1, 0.2), loader=yaml.SafeLoader)
    assert read_yaml(file_of(yaml.dump(settings))) == {**settings, "loader": Global("yaml.loader.SafeLoader")}
    assert read_yaml(file_of("a: &base {x: 1}\nb: {<<: *base, y: 2}"))["b"] == {"x": 1, "y": 2}
    assert read_yaml(file_of("")) is None


def test_yaml_runs_nothing(file_of, tmp_path):
    mark = tmp_path / "mark"
    record = read_yaml(file_of(f"!!python/object/apply:os.mkdir ['{mark}']"))
    assert (record.name, record.args) == ("os.mkdir", (str(mark),))
    assert not mark.exists()


def test_errors_name_the_file_and_the_line(file_of):
    with pytest.raises(BadInput, match=r"config\.yml.*not valid YAML on line 2"):
        read_yaml(file_of("a: 1\n\tb: 2", "config.yml"))
    with pytest.raises(BadInput, match=r"params\.json.*not valid JSON on line 2"):
        read_json(file_of('{"a": 1,\n"b" 2}', "params.json"))
