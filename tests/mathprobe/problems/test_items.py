"""Data sets and tables of problems: what is read, and what is refused."""

import json

import pandas as pd
import pytest

from mathprobe import InputError, load_items, options, save_items

CHOICE = {"type": "choice", "criteria": {"odd": "An odd number", "even": None}}
NOUL = {"type": "noul", "instructions": "Is it odd?"}
CLEAN = "problem,A,B,C,answer,topic\nWhat is 1/2 + 1/4?,3/4,2/6,-1,A,sums\n一加一等于几？,1,2,,B,sums\n"


def data_set(samples):
    return {"schema_version": 1, "samples": samples}


def sample(questions=None, **fields):
    questions = {"answer": CHOICE, "is_odd": NOUL} if questions is None else questions
    return {"id": "a", "input": {"state": {"n": [7]}, "questions": questions}, **fields}


def from_csv(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mine.csv").write_bytes(text.encode(encoding))
    return load_items(tmp_path / "mine.csv")["samples"]


def right(samples):
    return [[option.text for option in options(one) if option.correct] for one in samples]


@pytest.mark.parametrize("name", ["five", "five-zh"])
def test_the_five_keep_the_published_options_and_answers(name):
    samples = load_items(name)["samples"]
    assert [one["reference"]["answer"]["choice"] for one in samples] == list("BCABD")
    assert right(samples) == [["1"], ["π/4"], ["-3"], ["3"], ["1/e"]]
    assert [option.text for option in options(samples[2])] == ["-3", "0", "3", "-6"]


def test_a_data_set_comes_back_as_given_through_a_file_and_is_copied(tmp_path):
    questions = {"z": {"type": "score", "criteria": ["low", "high"], "extra": 1}, "is_odd": NOUL}
    given = data_set([sample(questions, note="kept")]) | {"title": "我的"}
    save_items(given, tmp_path / "set.json")
    assert json.dumps(load_items(tmp_path / "set.json")) == json.dumps(given)
    load_items(given)["samples"][0]["input"]["state"]["n"].clear()
    assert given["samples"][0]["input"]["state"] == {"n": [7]}


def test_options_pair_each_noul_once_and_keep_those_that_stand_alone():
    questions = {"other": CHOICE, "answer": CHOICE, "is_odd": NOUL, "prime": NOUL}
    reference = {"answer": {"choice": "odd"}, "prime": {"noul": True}}
    assert options(sample(questions, reference=reference, metadata={"slips": {"even": "parity"}})) == [
        ("odd", "An odd number", "answer", "is_odd", True, None, "odd", False),
        ("even", "even", "answer", None, False, "parity", "even", False),
        ("odd", "An odd number", "other", None, None, None, "odd", False),
        ("even", "even", "other", None, None, "parity", "even", False),
        ("prime", "Is it odd?", None, "prime", True, None, "prime", False),
    ]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ({"schema_version": 2, "samples": []}, "schema_version"),
        ({"samples": []}, "schema_version"),
        (data_set([]), "samples: "),
        (data_set([3]), r"samples\[0\]: "),
        (data_set([sample(), sample()]), r"samples\[1\].*'a'.*twice"),
        (data_set([sample({})]), "input.questions"),
        (data_set([sample({"q": {"type": "essay"}})]), r"id 'a'.*questions.q.*type"),
        (data_set([sample({"q": {"type": "choice", "criteria": ["x"]}})]), "questions.q.*criteria"),
        (data_set([sample(reference={"answer": {"choice": "prime"}})]), "reference.answer: 'prime'"),
        (data_set([sample(reference={"answer": {"noul": 1}})]), "reference.answer"),
        (data_set([sample(reference={"is_odd": {"noul": 1.7}})]), "from 0 to 1"),
        (data_set([sample(reference={"answer": {"choice": "odd"}, "is_odd": {"noul": 0}})]), "contradicts"),
        (data_set([sample(metadata={"x": float("nan")})]), "not JSON compliant"),
        ("bnak", "bnak.*five, "),
        ("mine.numbers", ".xlsx or CSV"),
        (7, "not int"),
    ],
)
def test_a_bad_data_set_is_refused_with_the_place_and_the_cause(items, message):
    with pytest.raises(InputError, match=message):
        load_items(items)


def test_a_csv_has_any_number_of_options_and_one_language(tmp_path):
    english, chinese = samples = from_csv(tmp_path, CLEAN)
    assert right(samples) == [["3/4"], ["2"]]
    assert list(english["input"]["questions"]) == ["answer", "is_A", "is_B", "is_C"]
    assert list(chinese["input"]["questions"]) == ["answer", "is_A", "is_B"]
    assert [one["metadata"]["language"] for one in samples] == ["en", "en"]
    assert english["metadata"]["topic"] == "sums"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace("problem", "Question").replace("answer", "Correct answer"), "utf-8"),
        ("My problems\n\n" + CLEAN + ",,,,,\n", "utf-8"),
        (
            CLEAN.replace("problem,A,B,C", "Problem,Option A,option_b,OptionC").replace(",A,s", ",a,s"),
            "utf-8",
        ),
        (CLEAN.replace(",A,s", ",3/4,s"), "utf-8"),
    ],
)
def test_a_csv_as_a_spreadsheet_saves_it_reads_like_a_clean_one(tmp_path, text, encoding):
    assert from_csv(tmp_path, text, encoding) == from_csv(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("problem,A,B\n", "no problems"),
        ("task,A,B\nq,1,2", "missing: problem"),
        ("question,A,B\nq,1,2,3", "line 2: 4 cells"),
        ("problem,A,B,D\nq,1,2,3", "without a gap"),
        ("problem,A,B\nq,1,", "line 2.*2 options"),
        ("problem,A,B\n,1,2", "line 2.*empty"),
        ("problem,A,B\nq,1,1", "A and B.*'1'"),
        ("problem,A,B\nq,2-Jan,1", "line 2.*'2-Jan'.*spreadsheet"),
        ("problem,A,B,C\nq,1,#N/A,2", "line 2.*'#N/A'.*spreadsheet"),
        ("problem,A,B,C,answer\nq,1,2,,C", "line 2.*answer 'C'"),
        ("problem,option 1,option 2,answer\nq,2,1,1", "could be option 1 or 2"),
        ("id,problem,A,B\nx,q,1,2\nx,r,1,2", "line 3.*'x'.*twice"),
        ("problem,A,B,language\nq,1,2,fr", "line 2: language"),
        ("problem,A,B,form\nq,1,2,negated", "'form' is reserved"),
    ],
)
def test_a_bad_csv_is_refused_with_the_line_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"mine.csv.*{message}"):
        from_csv(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_an_apostrophe_in_a_users_csv_is_part_of_the_option(tmp_path, encoding):
    [one] = from_csv(tmp_path, "problem,A,B,C,answer\nWhich adds?,'+','-','=x,'+'\n", encoding)
    assert [option.text for option in options(one)] == ["'+'", "'-'", "'=x"] and right([one]) == [["'+'"]]


@pytest.mark.parametrize(
    ("cells", "levels"), [("1 10 2", [1, 10, 2]), ("1.0 2.5", [1, 2.5]), ("1 hard", ["1", "hard"])]
)
def test_levels_that_are_all_numbers_sort_as_numbers(tmp_path, cells, levels):
    text = "problem,A,B,level\n" + "".join(f"q,x,y,{cell}\n" for cell in cells.split())
    assert repr([one["metadata"]["level"] for one in from_csv(tmp_path, text)]) == repr(levels)


def test_a_column_about_the_options_is_no_option(tmp_path):
    [one] = from_csv(tmp_path, "problem,option_a,option_b,option_a_reason,option_count\nq,x,y,It is odd.,2")
    assert [option.text for option in options(one)] == ["x", "y"]
    assert one["metadata"]["option_a_reason"] == "It is odd."


def test_option_and_its_key_settle_an_ambiguous_answer(tmp_path):
    assert right(from_csv(tmp_path, "problem,option 1,option 2,answer\nq,2,1,option 1")) == [["2"]]


def test_a_dataframe_reads_like_its_csv_though_pandas_made_floats(tmp_path):
    samples = from_csv(tmp_path, CLEAN)
    assert load_items(pd.read_csv(tmp_path / "mine.csv"))["samples"] == samples


def test_a_dataframe_may_list_its_options_and_leave_the_answer_out():
    frame = pd.DataFrame(
        {
            "problem": ["p", "q", "r"],
            "options": [list(range(100, 130)), {"up": "rises", "down": "falls"}, ["x", "y"]],
            "answer": [129, "down", None],
            "slip_up": [None, "sign error", None],
        }
    )
    samples = load_items(frame)["samples"]
    assert right(samples) == [["129"], ["falls"], []]
    assert len(options(samples[0])) == 30
    assert options(samples[1])[0].slip == "sign error"
    assert [option.correct for option in options(samples[2])] == [None, None]


def test_bare_references_are_spelled_out():
    questions = {
        "answer": CHOICE,
        "is_odd": NOUL,
        "digit": {"type": "choice", "criteria": {"7": "", "1": ""}},
    }
    given = sample(
        questions, reference={"answer": "odd", "is_odd": True, "digit": 7}, metadata={"pair_id": "p"}
    )
    [loaded] = load_items(data_set([given]))["samples"]
    assert loaded["reference"] == {
        "answer": {"choice": "odd"},
        "is_odd": {"noul": 1},
        "digit": {"choice": "7"},
    }
    assert loaded["metadata"] == {"pair_id": "p"}
    assert given["reference"]["answer"] == "odd"


def test_references_that_name_no_question_are_not_ignored_in_silence():
    with pytest.warns(UserWarning, match="no reference"):
        load_items(data_set([sample(reference={"label": "odd"})]))


def test_bad_samples_are_listed_together_and_can_be_skipped():
    items = data_set([sample(reference={"answer": "prime"}), sample(id="b"), 3])
    with pytest.raises(InputError, match=r"(?s)samples\[0\].*'prime'.*samples\[2\].*skip_bad=True"):
        load_items(items)
    with pytest.warns(UserWarning, match="Skipped 2 of 3"):
        assert [one["id"] for one in load_items(items, skip_bad=True)["samples"]] == ["b"]


@pytest.mark.parametrize("depth", [200, 20_000])
def test_a_deeply_nested_value_is_refused_wherever_it_stands(tmp_path, depth):
    deep = []
    for _ in range(depth):
        deep = [deep]
    (tmp_path / "deep.json").write_text('{"schema_version": 1, "x": ' + "[" * depth + "]" * depth + "}")
    row = {"problem": "q", "options": ["x", "y"]}
    sources = [data_set([sample(**{field: deep})]) for field in ("id", "metadata", "reference")]
    sources += [{"schema_version": deep}, tmp_path / "deep.json"]
    sources += [[row | {field: deep}] for field in ("problem", "options", "answer", "note")]
    for source in sources:
        with pytest.raises(InputError, match="nested more than 100"):
            load_items(source)
