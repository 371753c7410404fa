import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from labkit.errors import InputError
from labkit.files import read_json, read_table, read_text, write_atomic
from labkit.stats import holm, mean_interval, rate_interval


@pytest.mark.parametrize("wins", [0, 1, 10, 29, 30])
def test_independent_cases_get_about_wilsons_interval(wins):
    found = rate_interval(np.arange(30) < wins)
    assert (found.low, found.high) == pytest.approx(proportion_confint(wins, 30, method="wilson"), abs=0.015)


def test_clustered_means_agree_with_statsmodels():
    rng = np.random.default_rng(0)
    clusters = rng.integers(12, size=100)
    values = rng.normal(size=12)[clusters] + rng.normal(size=100)
    fit = sm.OLS(values, np.ones(100)).fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)
    found = mean_interval(values, clusters)
    assert (found.low, found.high, found.p) == pytest.approx((*fit.conf_int()[0], fit.pvalues[0]))


def test_no_flips_is_not_certainty():
    found = mean_interval(np.zeros(30), bound=1)
    assert found.p == 1 and 0.08 < found.high == -found.low < 0.12


def test_holm_agrees_with_statsmodels_and_passes_over_nan():
    p = [0.04, 0.001, 0.03, 0.5]
    np.testing.assert_allclose(holm([np.nan, *p]), [np.nan, *multipletests(p, method="holm")[1]])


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
