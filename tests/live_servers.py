"""Real model servers on loopback, for `make test-live`. Both answer at chance: they prove the plumbing.

Each context manager yields `(model, api_base)` and stops what it started. Downloads are kept under `.live/`.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

CACHE = Path(__file__).parents[1] / ".live"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DECIDER = "sparrow-decider==0.2.0"

# Imported safetensors come with no chat template, and ollama's repeat penalty would bend the logprobs.
# Its threads wait for each other by spinning, so on a busy machine one is many times faster than two.
MODELFILE = '''FROM {weights}
TEMPLATE """{{{{- range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER repeat_penalty 1
PARAMETER num_thread 1
PARAMETER num_ctx 4096
PARAMETER num_predict 256
'''


@contextmanager
def chat_server(repository=CHAT_MODEL):
    """ollama, serving a small instruction-tuned model from Hugging Face."""
    ollama = shutil.which(os.environ.get("OLLAMA") or "ollama")
    if ollama is None:
        raise RuntimeError(
            "ollama is missing: put it on PATH, or set OLLAMA to the program. "
            "conda-forge has a CPU build: conda install -c conda-forge 'ollama=*=cpu*'"
        )
    folder = repository.split("/")[-1]
    name = folder.lower()
    host = f"127.0.0.1:{free_port()}"
    # ollama writes a key pair under HOME, and must leave the user's own models alone.
    home = CACHE / "ollama"
    env = os.environ | {
        "HOME": str(home),
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_HOST": host,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",
    }
    with serving([ollama, "serve"], f"http://{host}", env):
        modelfile, wanted = CACHE / f"{name}.modelfile", MODELFILE.format(weights=CACHE / folder)
        absent = subprocess.run([ollama, "show", name], env=env, capture_output=True).returncode
        if absent or not modelfile.exists() or modelfile.read_text() != wanted:
            download(repository, CACHE / folder)
            modelfile.write_text(wanted)
            check([ollama, "create", name, "-f", modelfile], env)
        yield f"openai/{name}", f"http://{host}/v1"


@contextmanager
def decision_server():
    """sparrow-decider, an independent server of the decision protocol, in an environment of its own."""
    venv = CACHE / "decider"
    program = venv / "bin" / "sparrow-decider"
    if not program.exists():
        check([sys.executable, "-m", "venv", venv])
        check([venv / "bin" / "python", "-m", "pip", "install", DECIDER])
    port = free_port()
    base = f"http://127.0.0.1:{port}"
    with serving([program, "serve", "--host", "127.0.0.1", "--port", str(port)], base):
        yield "hosted_vllm/sparrow-nano-general", base


def download(repository, folder):
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(repository, local_dir=folder, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    except Exception as error:
        raise RuntimeError(f"could not download {repository} from Hugging Face: {error}") from error


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def check(command, env=None):
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"`{' '.join(map(str, command))}` failed:\n{done.stderr[-2000:]}")


@contextmanager
def serving(command, url, env=None, seconds=120):
    """Run a server until the block ends, which begins once `url` answers."""
    CACHE.mkdir(exist_ok=True)
    log = CACHE / f"{Path(command[0]).name}.log"
    with log.open("w") as output:
        # A process group of its own, so that the workers it starts end with it.
        server = subprocess.Popen(command, env=env, stdout=output, stderr=output, start_new_session=True)
    try:
        deadline = time.monotonic() + seconds
        while not answers(url):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not come up at {url}:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def answers(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
            return True
    except OSError:
        return False
