"""A JupyterLab server on loopback with isolated settings, and a page object for a notebook."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import expect

#: Long enough for a cell to compile the engine.
TIMEOUT_MS = 180_000
_SERVER_ARGS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--expose-app-in-browser",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]


@contextmanager
def serve_jupyterlab(root, home):
    """Serve the directory `root`, and yield the server info, with "url" and "token"."""
    directory_variables = (
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTER_RUNTIME_DIR",
        "IPYTHONDIR",
    )
    environ = os.environ | {name: str(home / name) for name in directory_variables}
    settings = home / "JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    # Otherwise the news prompt covers a corner of the page.
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    command = [sys.executable, "-m", "jupyterlab", *_SERVER_ARGS]
    with subprocess.Popen(command, cwd=root, env=environ) as server:
        try:
            runtime_directory = home / "JUPYTER_RUNTIME_DIR"
            while not any(
                runtime_directory.glob("jpserver-*-open.html")
            ):  # written after the server info
                assert server.poll() is None, "JupyterLab did not start"
                time.sleep(0.2)
            yield json.loads(next(runtime_directory.glob("jpserver-*.json")).read_text())
        finally:
            server.terminate()


class NotebookPage:
    """A notebook that is open in a page, with its kernel ready."""

    def __init__(self, page, server, name):
        self.page = page
        page.goto(f"{server['url']}lab/tree/{name}?reset&token={server['token']}")
        is_kernel_idle_js = """() => window.jupyterapp?.shell.currentWidget?.sessionContext
            ?.kernelDisplayStatus === 'idle'"""
        page.wait_for_function(is_kernel_idle_js, timeout=TIMEOUT_MS)

    def scroll_to_cell(self, index):
        """Scroll to a cell, and return its output area."""
        self.page.evaluate(
            """async index => {
                const notebook = jupyterapp.shell.currentWidget.content;
                notebook.activeCellIndex = index;
                await notebook.scrollToItem(index, "start");
            }""",
            index,
        )
        return self.page.locator(f".jp-Cell[data-windowed-list-index='{index}'] .jp-OutputArea")

    def start_cell(self, index):
        """Start executing a cell, and return its output area."""
        output = self.scroll_to_cell(index)
        self.page.evaluate(
            "() => { window.run = jupyterapp.commands.execute('notebook:run-cell') }"
        )
        return output

    def wait_for_cell(self):
        """Wait for the running cell, and assert that it has no error or stderr output."""
        self.page.evaluate("async () => { await window.run }")
        expect(
            self.page.locator("[data-mime-type$='.error'], [data-mime-type$='.stderr']")
        ).to_have_count(0)

    def run_cell(self, index):
        output = self.start_cell(index)
        self.wait_for_cell()
        return output
