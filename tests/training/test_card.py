import ast
import re

import pytest
from huggingface_hub import ModelCard
from huggingface_hub.utils import validate_repo_id
from markdown_it import MarkdownIt

import neighbourcap
from neighbourcap.models.uploading import _copy_card

ODD = 'Rex\'s "best" \\n [a](b) <img src=x> *1*: ```\n---\n# 犬'


@pytest.mark.parametrize(("data", "data_id"), [(ODD, "rex-s-best-n-a-b-img-src-x-1"), ("犬", "custom"), ("a/B", "a/B")])
def test_names_stay_text_in_a_card(model_dir, toy_data, tmp_path, data, data_id):
    folder, terms = tmp_path / ODD, "Photos by <us>, for *research*."
    args = neighbourcap.CaptionTrainingArguments(folder, model_name_or_path=model_dir, max_steps=1, data_terms=terms)
    neighbourcap.CaptionTrainer(None, args, toy_data["train"], toy_data["validation"], dataset_name=data).train()

    card = ModelCard.load(folder / "README.md")
    result = card.data.eval_results[0]
    assert (card.data.license, card.data.model_name) == ("unknown", ODD)
    assert (result.dataset_name, result.dataset_type) == (data, data_id)
    validate_repo_id(result.dataset_type)
    tokens = MarkdownIt().parse(card.text)
    texts = [child.content for token in tokens for child in token.children or ()]
    assert texts[0] == " ".join(ODD.split())
    assert texts[-1] == terms
    assert any(f"The data is {' '.join(data.split())}:" in text for text in texts)
    example = next(token.content for token in tokens if token.info == "python")
    assert ast.literal_eval(re.search(r"pipeline\((.*)\)\n", example)[1]) == folder.as_posix()

    _copy_card(folder, tmp_path, "user/name", "")
    assert 'captioner = neighbourcap.pipeline("user/name")\n' in (tmp_path / "README.md").read_text(encoding="utf-8")
