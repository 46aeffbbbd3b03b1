import pytest

from kdet import KdetError
from kdet.data.text import parse_number, read_lines, read_xml, read_yaml
from tests.data.on_disk import write


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_any_way_of_saving_gives_the_same_lines(tmp_path, encoding, ending):
    issues = []
    file = write(tmp_path / "a.txt", ending.join(["café", "", " b ", ""]), encoding)
    assert read_lines(file, issues) == [(1, "café"), (3, "b")]
    assert len(issues) == (encoding == "cp1252")


def test_xml_in_its_declared_encoding(tmp_path):
    file = write(tmp_path / "a.xml", '<?xml version="1.0" encoding="gbk"?><A>猫</A>', "gbk")
    assert (read_xml(file).tag, read_xml(file).text) == ("a", "猫")


def test_entities_and_tags_are_not_evaluated(tmp_path):
    with pytest.raises(KdetError, match="entities"):
        read_xml(write(tmp_path / "a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'))
    file = write(tmp_path / "a.yaml", "a: !!python/object/apply:len [no]")
    assert read_yaml(file) == {"a": ["no"]}


def test_decimal_commas_only_where_unambiguous():
    assert [parse_number(text, "") for text in ("0,125", "12,5", "1e2")] == [0.125, 12.5, 100]
    with pytest.raises(KdetError, match="here: '1,234'"):
        parse_number("1,234", "here")
