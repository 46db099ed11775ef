"""A real ComfyUI on loopback, with the pack in its custom_nodes."""

import io
import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import Image

from puffnet.images import to_tensor
from support import ROOT

WORKFLOWS = sorted((ROOT / "example_workflows").glob("*.json"))
WIDGET_TYPES = {"INT", "FLOAT", "STRING", "BOOLEAN", "COMBO"}
# A pack with modules of the same names as ours, imported the careless way that many packs do it.
NEIGHBOUR = """
import os, sys
sys.path.insert(0, os.path.dirname(__file__))
import training
from .nodes import NODE_CLASS_MAPPINGS
"""


def comfyui_path():
    path = os.environ.get("COMFYUI_PATH")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("set COMFYUI_PATH to a ComfyUI folder")
    return Path(path)


class Rejected(Exception):
    pass


class Server:
    def __init__(self, base, port):
        self.base, self.url = base, f"http://127.0.0.1:{port}"
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fetch(self, path, data=None):
        body = None if data is None else json.dumps(data).encode()
        request = urllib.request.Request(self.url + path, body, {"Content-Type": "application/json"})
        with self._opener.open(request, timeout=60) as response:
            return response.read()

    def json(self, path, data=None):
        return json.loads(self.fetch(path, data))

    def queue(self, prompt):
        try:
            return self.json("/prompt", {"prompt": prompt})["prompt_id"]
        except urllib.error.HTTPError as error:
            raise Rejected(error.read().decode()) from None

    def wait(self, prompt_id):
        for _ in range(6000):
            if record := self.json(f"/history/{prompt_id}").get(prompt_id):
                return record
            time.sleep(0.05)
        raise TimeoutError(prompt_id)

    def run(self, prompt):
        record = self.wait(self.queue(prompt))
        if record["status"]["status_str"] != "success":
            raise Rejected(json.dumps(record["status"]["messages"][-1][1].get("exception_message")))
        return record

    def file(self, entry):
        return self.fetch("/view?" + urllib.parse.urlencode(entry))

    def picture(self, record, node):
        entry = record["outputs"][str(node)]["images"][0]
        return to_tensor(Image.open(io.BytesIO(self.file(entry))).convert("RGB"))

    def prompt_of(self, path):
        """What the front end would send for a saved workflow."""
        workflow, prompt = json.loads(Path(path).read_text()), {}
        links = {link[0]: [str(link[1]), link[2]] for link in workflow["links"]}
        for node in workflow["nodes"]:
            if node["type"] == "MarkdownNote":
                continue
            info = self.json(f"/object_info/{node['type']}")[node["type"]]
            specs = [(name, info["input"][kind][name]) for kind in ("required",) for name in info["input_order"][kind]]
            widgets = [name for name, spec in specs if isinstance(spec[0], list) or spec[0] in WIDGET_TYPES]
            inputs = dict(zip(widgets, node.get("widgets_values", []), strict=False))
            inputs |= {slot["name"]: links[slot["link"]] for slot in node["inputs"] if slot["link"]}
            prompt[str(node["id"])] = {"class_type": node["type"], "inputs": inputs}
        return prompt


def find(prompt, class_type):
    return next(key for key, node in prompt.items() if node["class_type"] == class_type)


@contextmanager
def serving(base, *flags):
    packs = base / "custom_nodes"
    (packs / "a neighbour").mkdir(parents=True)
    (packs / "a neighbour" / "__init__.py").write_text(NEIGHBOUR)
    (packs / "a neighbour" / "nodes.py").write_text("NODE_CLASS_MAPPINGS = {}")
    (packs / "a neighbour" / "training.py").write_text("")
    (packs / "ComfyUI-Puff.Net").symlink_to(ROOT, target_is_directory=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "main.py", "--listen", "127.0.0.1", "--port", str(port), "--base-directory", str(base)]
    command += ["--database-url", "sqlite:///:memory:", "--disable-api-nodes", "--disable-auto-launch", *flags]
    log = base / "log.txt"
    env = os.environ | {"HF_HUB_ETAG_TIMEOUT": "300"}  # an inherited one of weeks overflows in the hub's client
    with log.open("w") as out:
        process = subprocess.Popen(command, cwd=comfyui_path(), env=env, stdout=out, stderr=subprocess.STDOUT)
    try:
        server = Server(base, port)
        for _ in range(900):
            assert process.poll() is None, log.read_text()
            try:
                server.fetch("/system_stats")
                break
            except OSError:
                time.sleep(0.2)
        yield server
    finally:
        process.kill()
        process.wait()
