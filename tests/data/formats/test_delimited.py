import pytest
from caption_layouts import as_csv, read_captions, write, write_photos

from neighbourcap.errors import DataError

pytestmark = pytest.mark.usefixtures("either_size")


@pytest.fixture
def table(tmp_path):
    write_photos(tmp_path, ["a.png", "b.png", "c.png"])
    return lambda content, **options: read_captions(write(tmp_path / "t.csv", content), **options)


@pytest.mark.parametrize(
    "content",
    [
        'image, caption\na.png, "One, two"\n',
        "sep=;\nimage;caption\na.png;One, two\n",
        "Photos, spring 2024\n\nBild;Text;;\na.png;One, two;;\n;;;\n",
        'Bild,Beschreibung,Jahr\na.png,"One,\r\n two",2024\n',
        "image\tcaption\ra.png\tOne, two\0\0\rimage\tcaption\r",
        'image_id,description,caption\na,Long text,"One, two"\n',
        'name,path,caption\na.png,./a.png,"One, two"\n',
    ],
)
def test_plain_tables_need_no_flag(table, content):
    assert table(content) == ({"a.png": ["One, two"]}, [])


def test_lines_are_counted_across_breaks_and_blanks(table):
    captions, problems = table('Title\nimage,caption\na.png,"One\ntwo"\n\nb.png,Three, four\nc.png\n,Five\n')
    assert captions == {"a.png": ["One two"]}
    assert [problem.split(": ")[:2] for problem in problems] == [
        ["t.csv, line 6", "unreadable row"],
        ["t.csv, line 7", "empty caption"],
        ["t.csv, line 8", "missing image"],
    ]


@pytest.mark.parametrize("last", ['c.png,A nail of 5"', "c.png,Three"])
def test_a_stray_quote_does_not_swallow_rows(table, last):
    with pytest.raises(DataError, match="line 2: a quote isn't closed"):
        table(f'image,caption\na.png,"One\nb.png,Two\n{last}\n')


def test_quotes_in_a_file_without_quoting_are_text(table):
    captions, _ = table('image\tcaption\na.png\t"Stop" it says\nb.png\t"Open\n')
    assert captions == {"a.png": ['"Stop" it says'], "b.png": ['"Open']}


def test_unclear_captions_name_the_flag(table):
    content = "image,caption_en,caption_de\na.png,Dog,Hund\n"
    with pytest.raises(DataError, match="'caption_en', 'caption_de' with --caption_column"):
        table(content)
    assert table(content, caption_column="Caption DE")[0] == {"a.png": ["Hund"]}
    assert table(content, caption_column="caption_en,caption_de")[0] == {"a.png": ["Dog", "Hund"]}
    with pytest.raises(DataError, match="no column 'french'"):
        table(content, caption_column="french")


def test_unclear_images_name_the_flag(table):
    content = "before,after,caption\na.png,b.png,Painted\n"
    with pytest.raises(DataError, match="'before', 'after' with --image_column"):
        table(content)
    assert table(content, image_column="after")[0] == {"b.png": ["Painted"]}


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gb18030", "一只狗在草地上跑"),
        ("cp1251", "Девочка читает книгу в саду."),
        ("cp1252", "Un garçon très âgé mange à côté du château."),
    ],
)
def test_a_guessed_code_page_is_a_problem(table, encoding, text):
    content = f"image,caption\na.png,{text}\n".encode(encoding)
    captions, (problem,) = table(content)
    assert captions == {"a.png": [text]}
    assert problem.startswith(f"t.csv, line 2: guessed encoding: this isn't Unicode, and is read as {encoding}.")
    with pytest.raises(DataError, match="--encoding"):
        table(content, strict=True)
    assert table(content, encoding=encoding) == (captions, [])
    with pytest.raises(DataError, match="line 2: this isn't valid ascii"):
        table(content, encoding="ascii")


def test_the_limit_on_captions_per_photo(table):
    captions, problems = table("image,caption\n" + "a.png,A dog\n" * 1001 + "b.png,A cat\n" * 1000)
    assert [len(texts) for texts in captions.values()] == [1000, 1000]
    assert problems == ["t.csv, line 2: too many captions: a.png has 1001, and keeps the first 1000"]


@pytest.mark.parametrize("options", [{}, {"image_column": "1", "caption_column": "2"}])
def test_ids_without_suffix_or_header(table, options):
    found = table("a\t Chest film, seen from the front.\nb\t A hand\n", **options)
    assert found == ({"a.png": ["Chest film, seen from the front."], "b.png": ["A hand"]}, [])


def test_columns_of_one_name_are_all_read(table):
    assert table("image,caption,caption\na.png,One,Two\n") == ({"a.png": ["One", "Two"]}, [])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("view", ["Front", "Side", "Top"]),
        ("breed", ["border collie"] * 3),
        ("label", ["border collie", "great white shark", "tabby cat"]),
        ("taken", ["2024-05-01T09:00:00Z", "2024-05-02T10:00:00Z", "2024-05-03T11:00:00Z"]),
        ("comment", ["Mon, 6 May 2024 at 9:15 pm", "May 7th, 2024", "8 Oct 2024 10:00 UTC"]),
        ("link", ["https://example.org/a b", "https://example.org/2", "www.example.org"]),
        ("reference", ["INV-001", "INV-002", "INV-003"]),
        ("note", ["Scanned from the negative."] * 3),
        ("caption_source", ["Written by the owner."] * 3),
    ],
)
def test_labels_dates_and_addresses_are_not_captions(table, name, values):
    content = as_csv([("image", name), *zip(["a.png", "b.png", "c.png"], values, strict=True)])
    with pytest.raises(DataError, match=f"Choose among 'image', '{name}' with --caption_column"):
        table(content)
    assert table(content, caption_column=name)[0]["a.png"] == values[:1]


@pytest.mark.parametrize("texts", [("Two dogs share a stick", "Snow falls."), ("一只狗在草地上跑", "两个孩子在玩球")])
def test_sentences_need_no_familiar_name(table, texts):
    found = table(f"image,view,findings\na.png,Front,{texts[0]}\nb.png,Side,{texts[1]}\n")
    assert found == ({"a.png": [texts[0]], "b.png": [texts[1]]}, [])


def test_short_phrases_are_a_reported_guess(table):
    captions, (problem,) = table("image,what\na.png,red bus\nb.png,Old Town Hall Square\n")
    assert captions["a.png"] == ["red bus"]
    assert problem.startswith("t.csv: guessed column: the captions are read from 'what'")


def test_the_limit_on_a_caption(table):
    captions, problems = table(as_csv([("image", "caption"), ("a.png", "x" * 10_000), ("b.png", "x" * 200_000)]))
    assert list(captions) == ["a.png"]
    assert problems == ["t.csv, line 3: caption too long: 200000 characters, limit 10000"]


def test_reports_and_views_in_two_tables_are_refused(tmp_path):
    write_photos(tmp_path, ["a.png"])
    write(tmp_path / "reports.csv", "uid,image,findings\n1,Chest from two sides,The lungs are clear.\n")
    write(tmp_path / "projections.csv", "uid,filename,projection\n1,a.png,Frontal\n")
    with pytest.raises(DataError, match=r"'projection' with --caption_column.*'findings' with --image_column"):
        read_captions(tmp_path)
