import json
import re

import pytest
from loopback import chat, text_of

import curling
from curling.cli import main


@pytest.fixture
def run(server, tmp_path, capsys):
    def call(*flags, status=0):
        command = ["run", "--model", "openai/loop", "--api-base", server.url, "--out", str(tmp_path / "run")]
        assert main([*command, *flags]) == status
        return "".join(capsys.readouterr())

    return call


def test_the_estimate_prices_the_run_that_the_same_flags_make(run, server, tmp_path):
    def estimate(*flags):
        head, row = (re.split(" {2,}", line.strip()) for line in run(*flags, "--estimate").splitlines()[:2])
        return [int(row[head.index(name)].replace(",", "")) for name in ("requests", "input_tokens")]

    server.respond = lambda request: chat("No idea.")
    flags = ["--only", "L01", "--groups", "G0,G1", "--attempts", "2", "--no-control", "--repeats", "2"]
    text = [*flags, "--inputs", "text", "--system", "Be brief."]
    (requests, tokens), (_, with_pictures) = estimate(*text), estimate(*flags)
    assert not server.requests and tokens < with_pictures
    run(*text)
    assert requests == len(server.requests) == 8
    assert (estimate(*text)[0], estimate(*flags)[0]) == (0, 8)


def test_a_pressure_run_prints_the_ceiling_and_counts_the_chances_not_stated(run, server):
    throw = {"x": 0, "vx": 0, "vz": 2.11}
    server.respond = lambda request: chat(
        json.dumps(throw | {"p_win": "high" if "second red" in text_of(request) else 0.9})
    )
    printed = run("--layouts", "pressure", "--only", "P01", "--inputs", "text")
    assert "ceiling" in printed
    assert re.search(r"unstated\n.* 90\.0 .* 8\n", printed)


def test_a_server_that_moved_keeps_its_replies(run, server):
    flags = ["--only", "L01", "--groups", "G0", "--inputs", "text", "--no-stream"]
    run(*flags)
    run(*flags, "--api-base", server.url.replace("127.0.0.1", "localhost"), "--same-as", server.url)
    assert len(server.requests) == 1 and not server.requests[0].get("stream")


@pytest.mark.usefixtures("unsaved")
def test_a_report_takes_several_folders_and_short_labels(tmp_path, capsys):
    folders = [str(tmp_path / name) for name in ("draw", "takeout")]
    for name, folder in zip(("draw", "takeout"), folders, strict=True):
        curling.run(f"baseline/{name}", folder, only="L01", groups="G0", progress=False)
    assert main(["report", *folders]) == 2
    assert main(["report", *folders, "--out", str(tmp_path / "both"), "--label", "baseline/draw=Soft"]) == 0
    assert "report.html" in capsys.readouterr().out
    assert "Soft" in (page := (tmp_path / "both/report.html").read_text("utf-8")) and "takeout" in page


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "L99"], "'L99'"),
        (["--told", "grip=1"], "--told: grip"),
        (["--withhold", "x_max"], "x_max"),
        (["--set", "a=" + "[" * 99_999], "too deeply"),
    ],
)
def test_a_bad_flag_is_explained(run, flags, message):
    assert message in run(*flags, status=2)


def test_told_withheld_and_phases_reach_the_prompt_and_the_table(run, server, tmp_path):
    (told := tmp_path / "told.json").write_text('{"restitution": 0.5}')
    flags = ["--told", "friction=0.01", "--told", str(told), "--withhold", "mass", "--phases", "2"]
    assert "told_friction=0.01" in run("--only", "L01", "--groups", "G6", "--inputs", "text", *flags)
    assert ["0.01 * 9.81" in text_of(request) for request in server.requests] == [True, True]
    results = curling.load_results(tmp_path / "run")
    assert results[["told_restitution", "withhold"]].values.tolist() == [[0.5, "mass"]] * 2
