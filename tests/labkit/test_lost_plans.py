"""A folder of format 1 that has lost its plans gets its replies back when its program is run again."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from probe_format_1 import ARCHIVE, Programs
from small_runs import run

import curling

CURLING = Path(__file__).parents[1] / "curling"
pytestmark = pytest.mark.filterwarnings("ignore:.*(belong to no plan|does not ask for p_win)")


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    root = tmp_path_factory.mktemp("frozen")
    shutil.unpack_archive(CURLING / "cases/format-1.tar.xz", root, filter="data")
    return root


@pytest.fixture
def without_plans(frozen, tmp_path):
    return lambda name: shutil.copytree(
        frozen / name, tmp_path / name, ignore=shutil.ignore_patterns("plans")
    )


@pytest.fixture
def format_1(monkeypatch):
    monkeypatch.syspath_prepend(CURLING)
    return __import__("format_1")


@pytest.mark.parametrize("name", ["attempts", "repeats", "pressure", "templates", "settings"])
def test_each_throw_comes_back_to_its_own_row(server, frozen, without_plans, format_1, name):
    folder = without_plans(name)
    getattr(format_1, name)(server.url, folder)
    kept = ["model", "layout", "group", "repeat", "attempt", "arm", "reply", "cost"]
    now, then = curling.load_results(folder), pd.read_csv(frozen / f"{name}.csv")
    assert now[kept].values.tolist() == then[kept].values.tolist()
    assert not server.requests


@pytest.mark.parametrize("name", ["stated", "same_problem_twice", "agent_with_version", "config_logprobs"])
def test_each_reading_comes_back_to_its_own_row(server, tmp_path, name):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    [plans] = (tmp_path / name).rglob("plans")
    shutil.rmtree(plans)
    old = Programs(tmp_path / name, server.root, (tmp_path / "root.txt").read_text())
    returned, then = getattr(old, name)(), pd.read_csv(old.folder / "returned.csv")
    assert list(returned.p_noul) == pytest.approx(list(then.p_noul), nan_ok=True)
    assert sorted(old.load().p_noul.dropna()) == sorted(returned.p_noul.dropna())
    assert not server.requests


def test_no_other_variant_takes_them_and_none_is_bought_again(server, without_plans, format_1):
    model, few = format_1.model(server.url), format_1.FEW
    with pytest.raises(curling.InputError, match="plan is lost"):
        curling.run(
            replace(model, version="new"),
            without_plans("pressure"),
            layouts="pressure",
            **few | {"only": "P01"},
        )
    with pytest.raises(curling.InputError, match="plan is lost"):
        curling.run(
            replace(model, player=format_1.vote), without_plans("agents"), prompt=format_1.TEXT, **few
        )
    assert not server.requests


def test_todays_fixed_baseline_does_not_take_the_throws_of_the_first(frozen, without_plans, format_1):
    fitted = pd.read_csv(frozen / "scripts.csv").query("model == 'baseline/fixed'")
    assert list(curling.run("baseline/fixed", without_plans("scripts"), **format_1.FEW).vz) != list(fitted.vz)


def test_a_model_and_its_agent_pay_nothing_again_after_losing_their_plans(server, tmp_path):
    def twice(turn, ask):
        return ask([*turn.messages, ask(turn.messages), {"role": "user", "content": "Sure?"}])

    model = curling.Model("openai/loop", api_base=server.url)
    models = [model, replace(model, player=twice)]
    first = run(models, tmp_path, 2)
    paid = len(server.requests)
    shutil.rmtree(tmp_path / "plans")
    assert [row.reply for row in run(models, tmp_path, 2)] == [row.reply for row in first]
    assert len(server.requests) == paid == 4
