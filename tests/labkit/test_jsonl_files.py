import pytest

from labkit.errors import InputError
from labkit.files import check_depth, read_jsonl


def nested(depth):
    return '{"a": ' + "[" * depth + "]" * depth + "}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_objects_come_by_line_number_however_the_file_was_saved(tmp_path, encoding):
    (tmp_path / "f").write_bytes('{"a": "x\u2028y"}\r\n \r\n{"a": 2}'.encode(encoding))
    assert read_jsonl(tmp_path / "f") == {1: {"a": "x\u2028y"}, 3: {"a": 2}}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"a": ', "not valid JSON at column 7"),
        ("[1]", "each line must hold one JSON object"),
        ('{"a": 1, "a": 2}', "the key 'a' is given twice"),
        (nested(500), "a value is nested more than 100"),
        (nested(100_000), "a value is nested more than 100"),
    ],
    ids=range(5),
)
def test_a_bad_line_is_refused_or_collected(tmp_path, line, cause):
    (tmp_path / "f").write_text(f"{{}}\n{line}\n{{}}\n")
    with pytest.raises(InputError, match=f"f, line 2: {cause}"):
        read_jsonl(tmp_path / "f")
    faults = {}
    assert list(read_jsonl(tmp_path / "f", faults=faults)) == [1, 3]
    assert faults[2].startswith(cause)


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop += [loop, loop]
    with pytest.raises(InputError, match="nested"):
        check_depth(loop)
