"""A model that reads keywords, and writes those that it was never trained to say."""

import pytest
import torch

import neighbourcap
from neighbourcap import NeighbourcapError
from neighbourcap.cli.main import main
from neighbourcap.models.images import extract_regions, prepare_image


@pytest.fixture
def pipe(open_dir):
    pipe = neighbourcap.pipeline(open_dir, neighbour_words=False, consensus=False, steering_strength=0)
    pipe.model.config.wants_keyword = False
    return pipe


def caption(pipe, photo, **options):
    return pipe(photo, **options)[0]["generated_text"]


def make_it_show(model, word, photo):
    """Give `word` the vector that a trained text tower would, if the photo showed it."""
    ((regions, _),) = extract_regions([prepare_image(photo, model.extractors)], model.extractors, model.device)
    index = model.keywords
    index.vectors *= 0.5
    index.vectors[index.rows[word]] = torch.nn.functional.normalize(regions[0, 0].float(), dim=0)


@pytest.mark.parametrize("word", ["teapot", "polar bear", "quokkabird"])
def test_a_wanted_word_is_written_once_by_the_model_alone(pipe, photo_files, word):
    assert len(pipe.model.caption_encoder.tokens([word])[0]) > 1
    for photo in photo_files:
        assert " ball" in caption(pipe, photo)
        assert caption(pipe, photo, attributes=[word]).count(f" {word}") == 1


def test_a_photos_own_keyword_reaches_its_caption_unless_it_is_banned(pipe, photo_files):
    make_it_show(pipe.model, "cobra", photo_files[0])
    pipe.model.config.wants_keyword = True
    (result,) = pipe(photo_files[0], return_keywords=True, return_attributes=True)
    assert set(result["keywords"]) == {"snake", "cobra"}
    assert [each["word"] for each in result["attributes"]] == result["keywords"]
    assert " cobra" in result["generated_text"]
    (result,) = pipe(photo_files[0], return_keywords=True, banned_attributes=["snake"])
    assert "cobra" not in str(result)


@pytest.mark.parametrize(
    ("shares", "wanted"),
    [
        ({"gymnastics": 0.5, "balance beam": 0.2}, ["balance beam"]),
        ({"gymnastics": 0.5, "balance beam": 0.02}, []),
        ({"gymnastics": 0.5, "ball": 0.3, "balance beam": 0.2}, []),
        ({"teapot": 0.35, "balance beam": 0.2}, []),
    ],
)
def test_an_unknown_scene_makes_its_thing_wanted(pipe, shares, wanted):
    index = pipe.model.keywords
    row = torch.tensor([[shares.get(word, 0.0) for word in index.words]])
    assert index.wanted(row) == [wanted]


def test_an_added_word_needs_no_training_and_is_stored(pipe, photo_files, tmp_path):
    assert neighbourcap.add_keywords(pipe.model, "Quokkabird, teapot,") == ["quokkabird"]
    make_it_show(pipe.model, "quokkabird", photo_files[0])
    pipe.model.config.wants_keyword = True
    pipe.save_pretrained(tmp_path)
    (result,) = neighbourcap.pipeline(tmp_path, neighbour_words=False)(photo_files[0], return_keywords=True)
    assert result["keywords"] == ["quokkabird"]
    assert " quokkabird" in result["generated_text"]


@pytest.mark.parametrize(("words", "message"), [(" , ", "between 1 and"), (["x" * 61], "60 characters")])
def test_unusable_keywords_change_nothing(pipe, words, message):
    before = len(pipe.model.keywords.words)
    with pytest.raises(NeighbourcapError, match=message):
        neighbourcap.add_keywords(pipe.model, words)
    assert len(pipe.model.keywords.words) == before


def test_the_command_takes_further_keywords_only_for_such_a_model(open_dir, model_dir, photo_files, capsys):
    command = ["caption", str(photo_files[0]), "--add_keywords", "quokkabird", "--model"]
    assert main([*command, str(open_dir)]) == 0
    assert main([*command, str(model_dir)]) == 2
    assert "Only a model with open attributes" in capsys.readouterr().err


def test_the_search_gives_the_same_with_and_without_its_cache_and_in_any_batch(pipe, photo_files):
    wanted = [["teapot"], [], ["polar bear", "anvil", "kite", "red"], ["quokkabird"]]
    together = [each[0]["generated_text"] for each in pipe(photo_files[:4], attributes=wanted)]
    pairs = zip(photo_files, wanted, strict=False)
    assert together == [caption(pipe, photo, attributes=words, use_cache=False) for photo, words in pairs]


def test_two_attributes_with_the_same_next_token_add_up(pipe):
    model = pipe.model.language_model
    hidden = torch.randn(1, model.hidden_size)

    def likelihoods(odds, tokens):
        return model.logits(torch.cat([hidden, torch.tensor([odds]).log(), torch.tensor([tokens])], 1)).softmax(1)

    expected = likelihoods([1e-20] * 3, [7, 7, 9]) / 5
    expected[0, [7, 9]] += torch.tensor([3 / 5, 1 / 5])
    torch.testing.assert_close(likelihoods([1.0, 2.0, 1.0], [7, 7, 9]), expected)


def test_what_it_cannot_work_with_is_refused_before_any_extraction(trainer_for, tmp_path):
    with pytest.raises(NeighbourcapError, match="no text tower"):
        trainer_for(open_attributes=3, cache_dir=str(tmp_path / "cache")).train()
    assert not (tmp_path / "cache").exists()
    with pytest.raises(NeighbourcapError, match="tokenizer_type=open"):
        trainer_for(open_attributes=3, tokenizer_type="word")


def test_the_papers_attribute_model_gives_its_attributes_as_keywords(attribute_dir, photo_files):
    (result,) = neighbourcap.pipeline(attribute_dir)(photo_files[0], return_keywords=True, return_attributes=True)
    assert "red" in result["keywords"]
    assert result["keywords"] == [each["word"] for each in result["attributes"]]


def test_the_evidence_page_shows_the_keywords(pipe, photo_files, tmp_path):
    make_it_show(pipe.model, "teapot", photo_files[0])
    neighbourcap.explain(pipe, photo_files[0], tmp_path / "page.html")
    assert "teapot" in (tmp_path / "page.html").read_text("utf-8").partition("<h3>Attributes</h3>")[2]


@pytest.mark.parametrize(("word", "fitting"), [("cobra", {"a"}), ("owl", {"an"}), ("binoculars", set())])
def test_a_keyword_is_not_copied_after_the_wrong_article(pipe, photo_files, word, fitting, monkeypatch):
    model, encoder = pipe.model, pipe.model.caption_encoder
    monkeypatch.setattr(
        "neighbourcap.models.open_attributes.copying._FIRST_ODDS", (-100.0, 0.0, 200.0, 0.0)
    )  # copy if it may
    encoding, ((first, *_),) = model.encode(photo_files[:1], attributes=[word]), encoder.tokens([word])
    articles = [text for text in ("A", "a", "An", "an") if len(encoder.tokens([text])[0]) == 1]
    assert "A" in articles
    for before in (*articles, "A red"):
        logits = model(encoding=encoding, input_ids=encoder.prompts([before])["input_ids"]).logits
        assert (logits[0, -1].argmax() == first) == (before == "A red" or before.lower() in fitting)
