"""`neighbourcap demo` in a thread, and what its tests ask of it."""

import json
import subprocess
import threading
import time

import requests

import neighbourcap
from neighbourcap.cli.main import main

PATIENCE = 120  # seconds, for a machine under load


class Demo:
    def __init__(self, words, servers, waits=True):
        self._thread = threading.Thread(target=lambda: servers.put(main(["demo", *map(str, words)])), daemon=True)
        self._thread.start()
        self._servers, (self._server, (self.host, port)) = servers, servers.get(timeout=PATIENCE)
        self.address, self.http = f"http://127.0.0.1:{port}", requests.Session()
        self.http.trust_env, self.link = False, f"{self.address}/?token={self._server.config.app.state.token}"
        self.http.get(self.link, timeout=PATIENCE).raise_for_status()
        if waits:
            self.settle()

    def settle(self):
        while progress := self.list()["status"]["progress"]:
            assert progress.startswith(("Reading the photos", "Updating the captions")), progress
            time.sleep(0.05)

    def _post(self, route, fields):
        if isinstance(fields.get("photo"), str):  # a file's name, which stands for its card as it is now
            fields = fields | {"photo": self.card(fields["photo"])}
        if card := fields.get("photo"):
            fields = {"version": card["version"], "caption": card["caption"]} | fields | {"photo": card["id"]}
        return self.http.post(f"{self.address}/api/{route}", json=fields, timeout=PATIENCE)

    def ask(self, route, **fields):
        answer = self._post(route, fields)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def refusal(self, route, **fields):
        answer = self._post(route, fields)
        assert answer.status_code in (400, 409), answer.text
        return answer.json()["message"]

    def list(self, view="todo"):
        return self.ask("list", view=view, label="", found=[], start=0, kept=[])

    def cards(self, view="todo"):
        return {card["name"]: card for card in self.list(view)["photos"]}

    def card(self, name):
        return (self.cards() | self.cards("done"))[name]

    def open(self, name):
        return self.ask("open", photo=name)["photo"]

    def stop(self):
        if self._thread.is_alive():
            self._server.should_exit = True
            assert self._servers.get(timeout=PATIENCE) == 0
            self._thread.join()
            self.http.close()


def taught(folder="my-memory"):
    """The captions that were added to the toy model's forty."""
    return [entry.captions[-1] for entry in neighbourcap.NeighbourMemory.load(folder)][40:]


def names(folder="my-memory"):
    return {name["name"]: (sorted(name["photos"]), sorted(name["not"])) for name in neighbourcap.list_names(folder)}


def text_of(photo):
    return photo.with_suffix(".txt").read_bytes().decode().strip()


def tags_of(file):
    command = ["exiftool", "-json", "-XMP-dc:Description", "-XMP-dc:Subject", "-Rating", file]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[0]
