from loopback import error
from made_up import OPEN

import curling
from curling.cli import main


def test_the_command_prints_a_leaderboard(tmp_path, capsys):
    assert (
        main(
            [
                "run",
                "--model",
                "baseline/solver",
                "--model",
                "baseline/draw",
                "--out",
                str(tmp_path),
                "--only",
                "L01,L30",
            ]
        )
        == 0
    )
    assert capsys.readouterr().out.splitlines()[1].split()[:2] == ["baseline/solver", "100.0"]


def test_the_command_sends_settings_and_reports_a_run_with_no_reply(server, tmp_path, capsys):
    curling.save_layouts(OPEN, tmp_path / "one.json")
    server.respond = lambda request: error(401)
    command = [
        "run",
        "--model",
        "openai/loop",
        "--api-base",
        server.url,
        "--layouts",
        str(tmp_path / "one.json"),
    ]
    assert main([*command, "--out", str(tmp_path / "run"), "--set", "temperature=0.5", "--groups", "G0"]) == 1
    assert server.requests[0]["temperature"] == 0.5
    assert "API key" in capsys.readouterr().err
    assert main(["report", str(tmp_path / "run")]) == 0


def test_the_command_names_bad_input(tmp_path, capsys):
    assert main(["report", str(tmp_path / "absent.csv")]) == 2
    assert "absent.csv: No such file" in capsys.readouterr().err
