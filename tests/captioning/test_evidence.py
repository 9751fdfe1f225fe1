import csv
import json
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests
import torch

import neighbourcap
from neighbourcap.cli.main import main

LESSON = "A Zürcher Quokka naps."


def test_one_captioned_photo_teaches_an_unseen_word(model, stranger, photo_files):
    pipe = neighbourcap.pipeline(model)
    known = pipe(photo_files)
    (before,) = pipe(stranger[1], return_neighbours=True)
    assert before["familiarity"] == 0
    assert before["copied_words"] == {}
    assert not pipe.reload_memory()

    neighbourcap.add_to_memory(model, {stranger[0]: LESSON})
    assert pipe(stranger[1])[0]["generated_text"] == before["generated_text"]
    assert pipe.reload_memory()
    (after,) = pipe(stranger[1], return_neighbours=True)
    assert after["generated_text"] == LESSON
    assert after["copied_words"] == dict.fromkeys(["Zürcher", "Quokka", "naps"], "stranger0.png")
    assert after["familiarity"] > 0.1
    assert after["neighbours"][0]["captions"] == [LESSON]
    assert after["neighbours"][0]["weight"] > 0.9
    assert pipe(photo_files) == known
    assert "Quokka" not in pipe(stranger[1], neighbour_words=False)[0]["generated_text"]
    assert "Quokka" not in pipe(stranger[1], banned_words=["quokka"])[0]["generated_text"]


def test_confidence_is_the_mean_probability_of_the_tokens(model_dir, photo_files):
    pipe = neighbourcap.pipeline(model_dir, neighbour_words=False)
    for photo, results in zip(
        photo_files, pipe(photo_files, return_confidence=True, num_return_sequences=2), strict=True
    ):
        for result in results:
            loss = pipe.model(**pipe.processor(images=photo, captions=result["generated_text"])).loss
            assert result["confidence"] == pytest.approx(torch.exp(-loss).item(), rel=1e-4)


def test_every_kind_of_model_gives_evidence(model_dir, attribute_dir, photo_files):
    for model in (model_dir, attribute_dir, [attribute_dir, model_dir]):
        (result,) = neighbourcap.pipeline(model)(photo_files[0], return_neighbours=True, return_words=True)
        assert [word["word"] for word in result["words"]] == result["generated_text"].rstrip(".").split()
        assert [(len(word["attention"]), sum(word["attention"])) for word in result["words"]] == [
            (5, pytest.approx(1))
        ] * len(result["words"])
        distances = [neighbour["distance"] for neighbour in result["neighbours"]]
        assert len(distances) == 9
        assert distances == sorted(distances)


def test_caption_warns_of_a_strange_photo_and_records_what_to_review(model, stranger, photo_files, tmp_path, capsys):
    assert main(["caption", str(stranger[1]), "--model", str(model)]) == 0
    assert "stranger1.png: this photo is unlike anything in the memory" in capsys.readouterr().err
    neighbourcap.add_to_memory(model, {stranger[0]: LESSON}, output_dir=tmp_path / "taught")
    for name in ("rows.csv", "rows.jsonl"):
        flags = ["--model", model, "--memory", tmp_path / "taught", "--output", tmp_path / name]
        assert main(["caption", *map(str, [stranger[1], photo_files[0], *flags])]) == 0
        assert "stranger1.png: this photo is unlike" not in capsys.readouterr().err
    taught, plain = csv.DictReader((tmp_path / "rows.csv").read_text("utf-8").splitlines())
    assert "Quokka: stranger0.png" in taught["copied_words"]
    assert plain["copied_words"] == ""
    row = json.loads((tmp_path / "rows.jsonl").read_text("utf-8").splitlines()[0])
    assert (row["confidence"], row["familiarity"]) == (float(taught["confidence"]), float(taught["familiarity"]))


def test_the_example_server_answers_many_threads_while_its_memory_is_edited(model, stranger, photo_files):
    pipe = neighbourcap.pipeline(model)
    expected = [result[0]["generated_text"] for result in pipe(photo_files)]
    server = runpy.run_path(Path(__file__).parents[2] / "examples/server.py")["make_server"](pipe, 0)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def post(route, content=b""):
        with requests.Session() as session:
            session.trust_env = False
            return session.post(f"http://127.0.0.1:{server.server_port}/{route}", content, timeout=60)

    with server, ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda file: post("caption", file.read_bytes()), photo_files * 3)
        neighbourcap.add_to_memory(model, {stranger[0]: LESSON})
        assert post("reload").json() == {"changed": True}
        assert [answer.json()["generated_text"] for answer in answers] == expected * 3
        assert post("caption", stranger[1].read_bytes()).json()["generated_text"] == LESSON
        assert post("caption", b"no photo").status_code == 400
        server.shutdown()
