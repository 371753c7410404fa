import pytest

from labkit.errors import InputError
from labkit.files import check_depth, read_json, read_jsonl, read_table, read_text, write_atomic


def nested(depth):
    return '{"a": ' + "[" * depth + "]" * depth + "}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_objects_come_by_line_number_however_the_file_was_saved(tmp_path, encoding):
    (tmp_path / "f").write_bytes('{"a": "x\u2028y"}\r\n \r\n{"a": 2}'.encode(encoding))
    assert read_jsonl(tmp_path / "f") == {1: {"a": "x\u2028y"}, 3: {"a": 2}}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"a": ', "column 7"),
        ("[1]", "JSON object"),
        ('{"a": 1, "a": 2}', "twice"),
        (nested(500), "nested"),
        (nested(100_000), "nested"),
    ],
    ids=range(5),
)
def test_a_bad_line_stands_as_its_cause_and_loses_no_other(tmp_path, line, cause):
    (tmp_path / "f").write_text(f"{{}}\n{line}\n{{}}\n")
    first, fault, last = read_jsonl(tmp_path / "f").values()
    assert first == last == {} and isinstance(fault, InputError) and cause in str(fault)


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop += [loop, loop]
    with pytest.raises(InputError, match="nested"):
        check_depth(loop)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_table_reads_however_it_was_saved(tmp_path, encoding, delimiter):
    text = 'A title\r\n\r\nName | Long Note\r\n|\r\n π |"two\r\nlines"\r\nb\r\n'.replace("|", delimiter)
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    table = read_table(tmp_path / "t.csv", ["name", "long_note"])
    assert table.to_dict("index") == {
        5: {"name": "π", "long_note": "two\nlines"},
        7: {"name": "b", "long_note": ""},
    }


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_json, b'{\n"a": }', "line 2, column 6"),
        (read_json, b'{"a": 1, "a": 2}', "'a' is given twice"),
        (read_json, b"[" * 100_000, "nested more than 100"),
        (read_text, b"ok\ncaf\xe9", "line 2: not UTF-8"),
        (lambda path: read_text(path, max_bytes=3), b"four", "limit"),
        (lambda path: read_table(path, ["a", "b"]), b"a,c\n1,2", "missing: b"),
        (lambda path: read_table(path, ["a"]), b'a\n1\n"2\n3', "line 3"),
    ],
    ids=range(7),
)
def test_bad_files_are_named_with_the_cause(tmp_path, read, content, message):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.*{message}"):
        read(tmp_path / "bad")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_atomic(tmp_path / "f", "old")
    with pytest.raises(TypeError):
        write_atomic(tmp_path / "f", 5)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
