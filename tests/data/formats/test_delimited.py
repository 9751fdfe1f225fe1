import pytest
from caption_layouts import as_csv, read_captions, write, write_photos

from neighbourcap.errors import DataError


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


def test_other_code_pages_are_not_garbled(table):
    content = "image,caption\na.png,一只狗在草地上跑\n".encode("gbk")
    with pytest.raises(DataError, match=r"line 2.*--encoding"):
        table(content)
    assert table(content, encoding="gbk")[0] == {"a.png": ["一只狗在草地上跑"]}


def test_the_limit_on_a_caption(table):
    captions, problems = table(as_csv([("image", "caption"), ("a.png", "x" * 10_000), ("b.png", "x" * 200_000)]))
    assert list(captions) == ["a.png"]
    assert problems == ["t.csv, line 3: caption too long: 200000 characters, limit 10000"]
