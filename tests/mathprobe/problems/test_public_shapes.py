"""Tables in the shapes of the public benchmarks: the right answers, or a refusal that says what to do."""

import datetime
import json
import struct
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mathprobe import InputError, load_items, options

CASES = Path(__file__).parents[1] / "cases/problem-files"
EXPECTED = json.loads((CASES / "expected.json").read_text())
TABLES = [name for name in EXPECTED if not name.endswith(".json")]
WORDS, DIGITS = ["red", "green", "blue", "grey"], ["1", "2", "3", "0"]


def right(items):
    return [next((o.text for o in options(one) if o.correct), None) for one in items["samples"]]


def texts(items):
    return [[option.text for option in options(one)] for one in items["samples"]]


def rows(choices, answers, **more):
    return [{"question": f"Q {i}", "options": choices, "answer": a, **more} for i, a in enumerate(answers)]


def frame_of(name):
    if name.endswith(".csv"):
        return pd.read_csv(CASES / name, header=None if "no-header" in name else 0)
    return pd.read_json(CASES / name, lines=True)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("name", EXPECTED)
def test_each_shape_loads_with_its_right_answers_and_bare_options(name):
    items = load_items(CASES / name)
    assert right(items) == EXPECTED[name]["right"]
    assert EXPECTED[name].get("contains", "") in items["samples"][-1]["input"]["state"]
    assert all(text.isdigit() or text == "none of these" for row in texts(items) for text in row)


@pytest.mark.parametrize("name", TABLES)
def test_each_shape_reads_alike_from_every_kind_of_source(name, tmp_path):
    import datasets

    frame, header = frame_of(name), "no-header" not in name
    frame.rename(columns=str).to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.json", orient="records")
    frame.to_json(tmp_path / "lines.json", orient="records", lines=True)
    with_arrays = pd.read_parquet(tmp_path / "t.parquet")
    sources = [frame, with_arrays, datasets.Dataset.from_pandas(with_arrays), frame.to_dict("records")]
    sources += [
        pd.json_normalize(frame.to_dict("records")),
        with_arrays.convert_dtypes(dtype_backend="pyarrow"),
    ]
    frame.to_excel(tmp_path / "t.xlsx", index=False, header=header)
    frame.to_json(tmp_path / "list.jsonl", orient="records", indent=1)
    (frame if name == "arc.jsonl" else with_arrays).to_csv(tmp_path / "t.csv", index=False, header=header)
    expected = load_items(CASES / name)
    for source in [*sources, *tmp_path.iterdir()]:
        assert load_items(source) == expected


def test_a_dataset_knows_what_its_class_labels_stand_for():
    import datasets

    table = datasets.Dataset.from_list(rows(DIGITS, [2, 1, 3]))
    table = table.cast_column("answer", datasets.ClassLabel(names=list("ABCD")))
    assert right(load_items(table.select([2, 0]))) == ["0", "3"]
    with pytest.raises(InputError, match=r"dataset\['test'\]"):
        load_items(datasets.DatasetDict(test=table))


def test_arc_as_first_published_nests_its_question():
    choices = [{"text": "2", "label": "1"}, {"text": "1", "label": "2"}]
    items = load_items([{"id": "x", "question": {"stem": "Which?", "choices": choices}, "answerKey": "1"}])
    assert right(items) == ["2"]
    assert items["samples"][0]["input"]["state"] == "Which?"


@pytest.mark.parametrize(
    ("choices", "answers", "expected"),
    [
        (WORDS, [0, 2], ["red", "blue"]),
        (WORDS, [4, 1], ["grey", "red"]),
        (WORDS, ["3.0", "0.0", ""], ["grey", "red", None]),
        (WORDS, ["(B)", "c)", "option D", "red", ["B"]], ["green", "blue", "grey", "red", "green"]),
        (["7", "1", "2", "9"], [1, 2, 9], ["1", "2", "9"]),
        (["0", "1", "2", "3"], [0, 3], ["0", "3"]),
        (["B", "A", "none"], ["A", "C"], ["B", "none"]),
        (["(A)B", "(B)A"], ["A", "B"], ["B", "A"]),
    ],
)
def test_the_whole_column_settles_how_answers_are_read(choices, answers, expected):
    assert right(load_items(rows(choices, answers))) == expected


@pytest.mark.parametrize(
    ("choices", "answers"),
    [
        (DIGITS, [2, 0, 3]),
        (WORDS, [1, 3]),
        (["3", "2", "1", "9"], [0, 1, 2, 3]),
        (["4", "3", "2", "1"], [4, 1]),
    ],
)
@pytest.mark.parametrize("lettered", [False, True])
def test_an_answer_that_could_be_an_index_or_a_text_is_refused(choices, answers, lettered):
    table = pd.DataFrame(rows(choices, answers))
    if lettered:
        table = table.drop(columns="options").assign(**dict(zip("ABCD", choices, strict=True)))
    with pytest.raises(InputError, match=r"columns=\{'answer_\w+': 'answer'\}.* or columns="):
        load_items(table, skip_bad=True)


@pytest.mark.parametrize(("role", "expected"), [("index", "0"), ("number", "3"), ("text", "2")])
def test_the_user_settles_it_by_a_role_or_by_the_columns_name(role, expected):
    table = pd.DataFrame(rows(["2", "3", "0", "1"], [2]))
    assert right(load_items(table, columns={f"answer_{role}": "answer"})) == [expected]
    assert right(load_items(table.rename(columns={"answer": f"answer_{role}"}))) == [expected]


@pytest.mark.parametrize(
    ("choices", "answers"), [(WORDS, [1, 4, 2]), (["4", "3", "2", "1"], [1, 4, 2]), (DIGITS, ["2", "0"])]
)
def test_mmlus_shape_is_not_trusted_against_the_rows(choices, answers):
    table = pd.DataFrame(rows(choices, answers, subject="s")).rename(columns={"options": "choices"})
    with pytest.raises(InputError, match="counts from 0, or"):
        load_items(table, skip_bad=True)


def test_one_answer_in_words_is_a_bad_row_of_mmlu_and_does_not_put_the_rest_in_doubt():
    table = [{"question": "Q", "subject": "s", "choices": DIGITS, "answer": a} for a in (2, "n/a", 0)]
    with pytest.warns(UserWarning, match="row 1: the answer 'n/a'"):
        assert right(load_items(table, skip_bad=True)) == ["3", "1"]


@pytest.mark.parametrize("header", ["", "Question,Correct Answer,Incorrect 1,Incorrect 2,Incorrect 3,x\n"])
def test_an_option_that_pandas_read_as_missing_is_pointed_out(header, tmp_path):
    path, given = tmp_path / "t.csv", {"header": 0 if header else None}
    lines = "Which?,w,x,y,None,B\n" + "And now?,w,x,y,z,C\n" * 2
    path.write_text(header.replace("Incorrect", "Incorrect Answer") + lines)
    with pytest.warns(UserWarning, match="1 of 3 .*row 0.*keep_default_na=False"):
        load_items(pd.read_csv(path, **given))
    for source in (path, pd.read_csv(path, keep_default_na=False, **given)):
        assert "None" in texts(load_items(source))[0]


@pytest.mark.parametrize(
    ("name", "answers"),
    [("answer", [None, ""]), ("label", [np.nan] * 2), ("Ground truth", [0, 1]), ("y", ["B", "C"])],
)
def test_a_table_with_an_answer_column_never_loads_without_answers(name, answers):
    table = pd.DataFrame(rows(WORDS, answers)).rename(columns={"answer": name})
    with pytest.raises(InputError, match=r"columns=\{'answer': None\}"):
        load_items(table, skip_bad=True)
    assert right(load_items(table, columns={"answer": None})) == [None, None]


@pytest.mark.parametrize("answers", [[-1, -1], ["Z", None]])
def test_skipping_every_answered_row_does_not_leave_a_set_without_answers(answers):
    with pytest.raises(InputError, match="names no option"):
        load_items(rows(WORDS, answers), skip_bad=True)


def test_columns_names_the_fields_of_any_shape(tmp_path):
    (tmp_path / "t.csv").write_text("Nr;Task;Text;x1;x2;y\n7;Which?;Read this.;up;down;B\n")
    roles = {"id": "Nr", "problem": "Task", "passage": "Text", "options": ["x1", "x2"], "answer": "y"}
    items = load_items(tmp_path / "t.csv", columns=roles)
    assert right(items) == ["down"]
    assert [(one["id"], one["input"]["state"]) for one in items["samples"]] == [("7", "Read this.\n\nWhich?")]
    (tmp_path / "t.csv").write_text("1,Which?,up,down\n")
    numbered = {"problem": 1, "options": [2, 3], "answer_number": 0}
    assert right(load_items(tmp_path / "t.csv", columns=numbered)) == ["up"]
    nested = [{"q": {"en": "Which?"}, "good": "up", "bad": ["down", "left"]}]
    assert right(load_items(nested, columns={"problem": "q.en", "answer": "good", "wrong": "bad"})) == ["up"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"gold": "answer"}, "'gold' is not a role"),
        ({"answer": "gold"}, "'gold'.*question, options, answer"),
        ({"answer": "answer", "answer_index": "answer"}, "one column for the answer"),
        (["question"], "^columns: "),
    ],
)
def test_bad_columns_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        load_items(rows(WORDS, ["B"]), columns=columns)


@pytest.mark.parametrize(
    "text",
    [
        "id,stem,w,x,y,z\n1,Which one?,a,b,c,B\n2,And now?,a,b,c,C",
        "q1,Which one?,w,x,y,z,B\nq2,And now?,w,x,y,z,C",
    ],
)
def test_a_table_of_another_shape_is_not_taken_for_mmlu_without_its_header(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match="missing: problem"):
        load_items(tmp_path / "t.csv", skip_bad=True)


def test_mmlu_without_a_header_may_open_on_a_long_problem_and_have_letters_as_options(tmp_path):
    (tmp_path / "t.csv").write_text('"Read this:\nQuestion\n1, 2",B,A,None,N/A,A\nAnd this?,B,A,D,C,D\n')
    items = load_items(tmp_path / "t.csv")
    assert right(items) == ["B", "C"]
    assert texts(items)[0] == ["B", "A", "None", "N/A"]


@pytest.mark.parametrize(
    "prefix", ["({})", "{})", "{}. ", "{}.", "（{}）", "{}、", "{}: ", "[{}] ", "{0}){0})"]
)
def test_prefixes_are_taken_off(prefix):
    choices = [prefix.format(key) + text for key, text in zip("ABC", ["5", "(a) or 2", "-1"], strict=True)]
    assert texts(load_items(rows(choices, ["B"]))) == [["5", "(a) or 2", "-1"]]


@pytest.mark.parametrize(
    "choices",
    [["A. thaliana", "B. subtilis"], ["(a) only", "(b) only"], ["(A)", "(B)"], ["(a) alone", "neither"]],
)
def test_an_option_that_only_looks_prefixed_is_kept(choices):
    assert texts(load_items(rows(choices, ["B"]) + rows(WORDS, ["A", "C"])))[0] == choices


@pytest.mark.parametrize("prefix", ["{})", "({})", "（{}）", "[{}]", "{}) ", "{}.", "{}. ", "{0}){0})"])
def test_a_leading_decimal_point_is_no_part_of_a_prefix(prefix):
    numbers = [".25", "25", "2.5", "-.5"]
    choices = [prefix.format(key) + text for key, text in zip("ABCD", numbers, strict=True)]
    assert texts(load_items(rows(choices, ["A"]))) == [numbers]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"Incorrect Answers": "Nine; Ten; Twelve"}, "join"),
        ({"distractors": "9,10"}, "join"),
        ({"answer": "2, 3, 5", "distractors": "4; 6"}, "join"),
        ({"distractors": "8/9/10"}, "join"),
        ({"distractors": "Nine Ten Twelve"}, "join"),
        ({"wrong_answer": "Nine, Ten"}, "join"),
        ({"options": ["A) Seven B) Nine", "C) Ten D) Twelve"]}, "join"),
        ({"options": ["A)Seven", "B)Nine C)Ten", "D)Twelve"]}, "join"),
        ({"A": "Seven", "B": "Nine", "C": "Ten D) Twelve"}, "join"),
        ({"A": "Seven", "B": "['Nine', 'Ten']"}, "join"),
        ({"distractor1": "8; 9", "distractor2": None}, "join"),
        ({"wrong_answer": "Nine | Ten"}, "join"),
        ({"distractors": [["Nine", "Ten"]]}, "option is nested"),
        ({"options": "Seven; Nine"}, "must be a list"),
        ({"options": r'["Seven", "\frac{1}{2}"]'}, "backslash"),
        ({"options": [["Seven"], ["Nine"]]}, "option is nested"),
        ({"options": [[{"aoVal": "A", "content": "Seven"}], [{"aoVal": "B"}]]}, "option is nested"),
        ({"options": {"choices": ["Seven", "Nine"], "labels": [1, 0]}}, "option is nested"),
        ({"A": "Seven", "B": ["Nine", "Ten"]}, "option is nested"),
        ({"options": ["Seven", "Nine"], "passage": ["One.", "Two."]}, "the passage is nested"),
    ],
)
def test_joined_or_nested_options_are_refused_with_the_cause_before_the_rows(cells, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load_items([{"question": "Which is prime?", "answer": "Seven", **cells}] * 3)
    assert cause in str(refusal.value).partition("row 0")[0]


@pytest.mark.parametrize(
    "joined",
    [
        *(
            "A) 1 B) 2 C) 3",
            "(B) 2 (C) 3",
            "b) 2 c) 3",
            "B. Rome C. Oslo",
            "（B）2 （C）3",
            "2 C) 3",
            "1) 8 2) 9",
        ),
        *("8 9 10", "1/2 1/3 1/4", "8; 9", "x + 1; x + 2", "8|9", "8\n9", "8, 9, 10"),
    ],
)
@pytest.mark.parametrize("names", [["wrong_answer"], ["B"], ["B", "C", "D"]], ids=" ".join)
def test_one_row_of_joined_options_is_found_among_good_ones(joined, names):
    first = {"A": "7"} if "B" in names else {}
    good = {"question": "Which is prime?", "answer": "7", **first, **dict(zip(names, "468", strict=False))}
    bad = good | dict.fromkeys(names, "") | {names[0]: joined}
    with pytest.raises(InputError, match=r"^list, row 1: .*join"):
        load_items([good, bad, good], shuffle=False)


@pytest.mark.parametrize(
    "choices",
    [
        ["Yes", "No; it diverges"],
        ["Rome", "Nice, France"],
        ["7", "1 000 000"],
        ["7", "1,000,000"],
        ["7", "2 1/3"],
        ["x", "2|x| + 1"],
        ["0", "(1, 2, 3)"],
        ["1; 2", "3; 4"],
        ["1", "2", "2, 3, 5"],
        ["1", "2", "none", "-2; 2"],
        ["(a) 1 (b) 2 (c) 3", "(a) 3 (b) 2 (c) 1"],
        ["up", "down", "Both (A) and (B) hold"],
        ["C. S. Lewis", "Arthur C. Clarke", "John D. Rockefeller", "Robert E. Lee"],
    ],
)
def test_an_option_with_separators_or_letters_of_its_own_is_kept(choices):
    lettered = dict.fromkeys("ABCD", "") | dict(zip("ABCD", choices, strict=False))
    assert texts(load_items([{"question": "Which?", **lettered}])) == [choices]


def test_a_list_says_that_an_option_is_not_joined():
    assert texts(load_items(rows(["7", "-2; 2"], ["B"]))) == [["7", "-2; 2"]]


@pytest.mark.parametrize(
    ("answer", "wrong", "expected"),
    [
        ("7", "['9', '10']", ["7", "9", "10"]),
        ("[1, 2]", "[2, 1]", ["[1, 2]", "[2, 1]"]),
        ("100", "1,000", ["100", "1,000"]),
        ("Rome, Italy", "Nice, France", ["Rome, Italy", "Nice, France"]),
    ],
)
def test_one_column_of_wrong_answers_holds_a_list_or_one_option(answer, wrong, expected):
    table = [{"question": "Which?", "answer": answer, "distractor": wrong}]
    assert texts(load_items(table, shuffle=False)) == [expected]


@pytest.mark.parametrize(
    ("name", "agreeing", "contradicting"),
    [("correct_answer", "blue", "red"), ("label", "C", "A"), ("gold", 2, 0), ("Ground truth", "(C)", "(A)")],
)
def test_a_second_answer_column_must_agree_unless_the_user_picks_one(name, agreeing, contradicting):
    agrees, contradicts = (rows(WORDS, ["C"], **{name: cell}) for cell in (agreeing, contradicting))
    assert right(load_items(agrees * 2)) == ["blue"] * 2
    with pytest.raises(InputError, match=r"row 2: .*'answer' and"):
        load_items(agrees * 2 + contradicts)
    assert right(load_items(contradicts, columns={"answer": "answer"})) == ["blue"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("correct_answer", ["C. Blue", "purple"]),
        ("label", [2, 7]),
        ("key", ["C", "E"]),
        ("target", ["C", ["A", "D"]]),
        ("answer.1", ["C", "A"]),
        ("Best Answer", ["blue", "red"]),
        ("correct_index", [2, 0]),
        ("Answer (letter)", ["C", "A"]),
    ],
)
def test_a_second_answer_that_names_no_option_or_another_makes_a_bad_row(name, cells):
    table = [row | {name: cell} for row, cell in zip(rows(WORDS, ["C", "C"]), cells, strict=True)]
    with pytest.raises(InputError, match=r"^list, row 1: .*'answer' and"):
        load_items(table)


def test_a_column_that_names_no_option_is_no_second_answer():
    table = rows(WORDS, ["B", "C"], label="easy", solution="Look at it.", model_answer="A")
    assert right(load_items(table)) == ["green", "blue"]


@pytest.mark.parametrize(("stray", "refused"), [("J1048576", True), ("XFD1048576", True), ("H900", False)])
def test_a_stray_cell_is_refused_before_it_can_fill_the_memory(tmp_path, stray, refused):
    path = workbook(tmp_path / "t.xlsx", test=[["problem", "A", "B", "answer"], ["q", "x", "y", "B"]])
    book = openpyxl.load_workbook(path)
    book["test"][stray] = " "
    book["test"]["Z1000000"].number_format = "@"  # A cell that is only formatted costs nothing.
    book.save(path)
    if refused:
        with pytest.raises(InputError, match=r"t.xlsx.*row 1048576"):
            load_items(path)
    else:
        assert right(load_items(path)) == ["y"]


def test_a_stray_cell_in_an_ods_is_refused_and_its_empty_padding_is_not(tmp_path):
    def saved(last):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
        gap = '<table:table-cell table:number-columns-repeated="9"/>'
        cells = ["".join(map(cell, row.split())) for row in ("problem A B answer", "q x y B")]
        table = "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)
        table += f'<table:table-row table:number-rows-repeated="1048000">{gap}</table:table-row>'
        table += f"<table:table-row>{gap}{last and cell(last)}</table:table-row>"
        with zipfile.ZipFile(tmp_path / "t.ods", "w") as book:
            book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            book.writestr("META-INF/manifest.xml", "<manifest/>")
            book.writestr("content.xml", f'<x><table:table table:name="a">{table}</table:table></x>')
        return tmp_path / "t.ods"

    assert right(load_items(saved(""))) == ["y"]
    with pytest.raises(InputError, match=r"t.ods.*row 1048003, column 10"):
        load_items(saved("x"))


def old_workbook(path, cells):
    """An .xls with one sheet, from each cell's text by its row and column."""

    def record(kind, data):
        return struct.pack("<HH", kind, len(data)) + data

    def entry(name, kind, child, sector, size):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBB3i36xiQ", name, len(name), kind, 1, -1, -1, child, sector, size)

    packed = b"".join(struct.pack("<HB", len(text), 0) + text.encode() for text in cells.values())
    strings = record(0xFC, struct.pack("<II", len(cells), len(cells)) + packed)
    start, end = record(0x809, struct.pack("<HH12x", 0x600, 5)), record(0x0A, b"")
    book = start + record(0x85, struct.pack("<I2xBx", 37 + len(strings), 1) + b"a") + strings + end + start
    book += b"".join(record(0xFD, struct.pack("<HHHI", *at, 15, number)) for number, at in enumerate(cells))
    header = struct.pack(
        "<8s16x5H10x9i",
        b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
        62,
        3,
        0xFFFE,
        9,
        6,
        1,
        1,
        0,
        4096,
        -2,
        0,
        -2,
        0,
        0,
    )
    sectors = header.ljust(512, b"\xff") + struct.pack("<10i", -3, -2, *range(3, 10), -2).ljust(512, b"\xff")
    folder = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)
    path.write_bytes(sectors + folder.ljust(512, b"\0") + (book + end).ljust(4096, b"\0"))
    return path


def test_a_stray_cell_in_an_xls_is_refused(tmp_path):
    table = [["problem", "A", "B", "answer"], ["q", "x", "y", "B"]]
    cells = {(row, column): text for row, line in enumerate(table) for column, text in enumerate(line)}
    assert right(load_items(old_workbook(tmp_path / "t.xls", cells | {(900, 7): " "}))) == ["y"]
    with pytest.raises(InputError, match=r"t.xls.*row 65536, column 256"):
        load_items(old_workbook(tmp_path / "t.xls", cells | {(65535, 255): " "}))


@pytest.mark.parametrize("failed", ["#NAME?", "=1+1"], ids=["failed", "never run"])
def test_a_formula_without_a_value_is_no_missing_option(tmp_path, failed):
    cells = [
        ["problem", "A", "B", "C", "id"],
        ["q", "x", "y", "z", failed],
        ["r", "x", failed, "z"],
        [failed],
    ]
    with pytest.warns(UserWarning, match="Skipped 1 of 2.*row 3.*formula"):
        items = load_items(workbook(tmp_path / "t.xlsx", test=cells), skip_bad=True)
    assert [one["id"] for one in items["samples"]] == ["problem-1"]


def test_problems_about_one_passage_share_a_cluster():
    items = load_items(rows(WORDS, ["B", "C"], passage="Once.") + rows(WORDS, ["B"], passage="Twice."))
    assert sorted(Counter(one["metadata"]["cluster"] for one in items["samples"]).values()) == [1, 2]


def test_gpqa_is_shuffled_by_its_seed_and_alike_in_every_subset():
    wrong = {f"Incorrect Answer {i}": f"no {i}" for i in (1, 2, 3)}
    table = pd.DataFrame([{"Question": f"Q {i}", "Correct Answer": "B", **wrong} for i in range(200)])
    items = load_items(table)
    assert right(items) == ["B"] * 200
    assert all(30 < count < 70 for count in Counter(row.index("B") for row in texts(items)).values())
    assert texts(load_items(table[50:60])) == texts(items)[50:60]
    assert texts(load_items(table, seed=1)) != texts(items)
    assert {row[0] for row in texts(load_items(table, shuffle=False))} == {"B"}


def test_any_table_whose_answer_always_comes_first_is_shuffled_with_its_slips():
    with pytest.warns(UserWarning, match="shuffle=False"):
        items = load_items(rows(WORDS, ["A"] * 20, slip_B="colour blind"))
    assert right(items) == ["red"] * 20
    assert len({row.index("red") for row in texts(items)}) == 4
    assert {o.text for one in items["samples"] for o in options(one) if o.slip} == {"green"}


def test_all_bad_rows_are_reported_at_once_and_skipping_them_changes_no_id(tmp_path):
    good = {"question": "Which?", "options": ["A)up", "B)down"], "answer": "B", "answer_index": 1}
    faults = {
        "both 'up'": {"options": ["A)up", "B)up"]},
        "marked B": {"options": ["B)up", "A)down"]},
        "'answer_index' and 'answer'": {"answer": "A"},
        "2 answers": {"answer_index": [0, 1]},
        "empty": {"question": None},
        "must be a list": {"options": None},
        "utf-8": {"question": "\ud800"},
    }
    lines = [json.dumps(good | fault) for fault in faults.values()] + ['{"cut', json.dumps(good)]
    (tmp_path / "t.jsonl").write_text("\n".join(lines))
    with pytest.raises(InputError, match="skip_bad=True") as refusal:
        load_items(tmp_path / "t.jsonl")
    with pytest.warns(UserWarning, match="Skipped 8 of 9"):
        items = load_items(tmp_path / "t.jsonl", skip_bad=True)
    for line, cause in enumerate([*faults, "not valid JSON"], 1):
        skipped = items["skipped"][line - 1]
        assert skipped.startswith(f"line {line}: ") and cause in skipped and skipped in str(refusal.value)
    assert [one["id"] for one in items["samples"]] == ["problem-9"]


@pytest.mark.parametrize(
    ("problems", "given", "expected"),
    [
        (["求极限。", r"$\int x dx$", "1 + 1 = ?"], None, "zh"),
        (["What does 数 mean?", "What is it?", "Find the sum."], None, "en"),
        (["What is it?", "Find the sum."], "zh", "zh"),
    ],
)
def test_a_table_has_one_language(problems, given, expected):
    items = load_items([{"question": text, "options": WORDS} for text in problems], language=given)
    assert {one["metadata"]["language"] for one in items["samples"]} == {expected}


def test_a_workbook_keeps_its_cells_as_typed_and_names_a_fraction_that_became_a_date(tmp_path):
    cells = [["My test"], [], ["Question", "A", "B", "C", "Answer"], ["Which?", "None", True, 1, "B"]]
    cells += [["Half?", datetime.date(2026, 1, 2), "007", 0.5, "C"]]
    with warnings.catch_warnings(action="ignore"):
        items = load_items(workbook(tmp_path / "t.xlsx", notes=[["Read me"]], test=cells), skip_bad=True)
    assert texts(items) == [["None", "True", "1"]]
    assert items["skipped"][0].startswith("row 5: ") and "2026-01-02" in items["skipped"][0]
    with pytest.raises(InputError, match="'test' and 'dev'"):
        load_items(workbook(tmp_path / "two.xlsx", test=cells, dev=cells))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl", "json", "csv"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 damaged"])
def test_an_empty_or_damaged_file_is_refused_by_name(tmp_path, suffix, content):
    (tmp_path / f"t.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=f"t.{suffix}"):
        load_items(tmp_path / f"t.{suffix}")


def test_letters_in_a_formula_are_not_taken_for_the_keys_of_joined_options():
    option = "(A ∪ B) ∩ (A ∪ C) ∩ D"
    rows = [{"problem": "Which?", "A": text, "B": "neither", "answer": "A"} for text in (option, "both")]
    assert [one.text for one in options(load_items(rows)["samples"][0])] == [option, "neither"]


def test_a_column_that_may_be_metadata_is_not_taken_for_an_option():
    with pytest.raises(InputError, match="option_order"):
        load_items(
            [{"problem": "Which?", "option_A": 1, "option_B": 2, "option_order": "fixed", "answer": "A"}]
        )
