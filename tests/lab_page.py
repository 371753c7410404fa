"""A real JupyterLab on loopback, driven by headless Chromium. For the widget tests and their benchmark."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

PATIENCE_MS = 120_000  # Only a failure waits this long.
LAPTOP = {"width": 1280, "height": 720}
NO_BROWSER = (
    "no Chromium found: put chromium on PATH, set CURLING_CHROMIUM, or run `playwright install chromium`"
)
# These parts of JupyterLab have nothing to do with widgets, and slow every load of the page.
UNUSED = [
    "apputils-extension:splash",
    "notebook-extension:export",
    "notebook-extension:tools",
    "celltags-extension",
    "metadataform-extension",
    "console-extension",
    "csvviewer-extension",
    "debugger-extension",
    "extensionmanager-extension",
    "fileeditor-extension",
    "help-extension",
    "lsp-extension",
    "markdownviewer-extension",
    "settingeditor-extension",
    "terminal-extension",
    "toc-extension",
]
_IDLE = """() => {
    const context = window.jupyterapp?.shell.currentWidget?.sessionContext;
    return context?.isReady && context.kernelDisplayStatus === "idle";
}"""


def find_chromium():
    """The path of a Chromium or Chrome, or None."""
    if chosen := os.environ.get("CURLING_CHROMIUM"):
        return shutil.which(chosen)
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if found := shutil.which(name):
            return found
    with sync_playwright() as playwright:
        return shutil.which(playwright.chromium.executable_path)


class Lab:
    """A page on JupyterLab. `requests` holds every address that it has asked for."""

    def __init__(self, page, url, token, folder):
        self.page, self.url, self.token, self.folder = page, url, token, folder
        self.requests, self.errors = [], []
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(str(error)))

    def run(self, name, *cells):
        """Write a notebook of these cells, open it and start running it."""
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        notebook = nbformat.v4.new_notebook(metadata={"kernelspec": kernel})
        notebook.cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
        nbformat.write(notebook, self.folder / f"{name}.ipynb")
        self.open(name)
        self.command("notebook:run-all-cells")

    def reload(self):
        """Press F5."""
        self.page.reload()
        self.settle()

    def open(self, name):
        self.page.goto(f"{self.url}lab/tree/{name}.ipynb?reset&token={self.token}")
        self.settle()

    def settle(self):
        """Wait until the kernel has nothing to do."""
        self.page.wait_for_function(_IDLE, polling=200)

    def command(self, name, **arguments):
        script = "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args); }"
        self.page.evaluate(script, [name, arguments])

    def python(self, code):
        """Run code in the notebook's kernel, and return what it prints."""
        script = """async (code) => {
            const {kernel} = window.jupyterapp.shell.currentWidget.sessionContext.session;
            const future = kernel.requestExecute({code});
            let printed = "";
            future.onIOPub = ({content}) => { printed += content.text ?? content.evalue ?? ""; };
            await future.done;
            return printed;
        }"""
        return self.page.evaluate(script, code).strip()


@contextmanager
def jupyterlab(folder, chromium, viewport=LAPTOP):
    """Serve `folder` with settings of its own, so that the user's are neither read nor changed."""
    folder, token = Path(folder), secrets.token_hex()
    home = folder / ".jupyter"
    settings = home / "settings/@jupyterlab"
    for name, values in {
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "notebook-extension/tracker": {"windowingMode": "none"},
    }.items():
        path = settings / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    (home / "config/labconfig").mkdir(parents=True, exist_ok=True)
    page = {"disabledExtensions": {f"@jupyterlab/{name}": True for name in UNUSED}, "buildCheck": False}
    (home / "config/labconfig/page_config.json").write_text(json.dumps(page))
    places = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    environment = {**os.environ, **{name: str(home / place) for name, place in places.items()}}
    environment.pop("MPLBACKEND", None)
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        f"--IdentityProvider.token={token}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
    ]
    with open(home / "log", "w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        url = _address(server, home)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
            yield Lab(browser.new_page(viewport=viewport), url, token, folder)
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


def _address(server, home):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while server.poll() is None and time.monotonic() < deadline:
        for path in (home / "runtime").glob("jpserver-*.json"):
            if (text := path.read_text()).endswith("}"):
                return json.loads(text)["url"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'log').read_text()}")
