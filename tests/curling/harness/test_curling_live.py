import pytest
from live_servers import chat_server

import curling
from curling.cli import main


@pytest.mark.live
def test_a_real_model_goes_through_the_command(tmp_path):
    with chat_server() as (model, api_base):
        command = [
            "run",
            "--model",
            model,
            "--api-base",
            api_base,
            "--out",
            str(tmp_path),
            "--only",
            "L01,L02",
        ]
        command += ["--groups", "G0,G6", "--concurrency", "1", "--set", "max_tokens=200"]
        assert main(command) == 0
    results = curling.load_results(tmp_path)
    print(results[["layout", "group", "status", "input_tokens", "seconds", "reply"]])
    assert len(results) == 4 and (results.output_tokens > 0).all() and results.served_by.notna().all()
    assert main(command) == 0  # The server is gone, and is not needed.
