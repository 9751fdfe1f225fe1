import json

import pytest
from exif import edit
from photo_library import draw
from PIL import Image, PngImagePlugin

from neighbourcap.photos.metadata.labels import Labels, labels_of, people_in
from neighbourcap.photos.metadata.people import People

ANNA, BEN = "{Name=Anna,Type=Face}", "{Name=Ben,Type=Face}"


def regions(*each):
    return f"-XMP-mwg-rs:RegionInfo={{RegionList=[{','.join(each)}]}}"


def takeout(file, title, *names, **more):
    file.write_text(json.dumps({"title": title, "photoTakenTime": {}, "people": [{"name": n} for n in names], **more}))


@pytest.fixture
def photo(tmp_path):
    return draw(tmp_path / "a.jpg")


@pytest.mark.parametrize(
    ("tags", "people"),
    [
        ([regions(ANNA, BEN)], People(("Anna", "Ben"))),
        ([regions(ANNA, "{Name=Rex,Type=Pet}", "{Name=AF,Type=Focus}", "{Name=Shop,Type=BarCode}")], People(("Anna",))),
        ([regions("{Name=Rex,Type=Pet}"), "-PersonInImage=Rex"], People()),
        ([regions(ANNA, "{Type=Face}")], People(("Anna",), has_others=True)),
        ([regions(ANNA, "{Name=Unconfirmed,Type=Face}", "{Name=Ignoriert,Type=Face}")], People(("Anna",), True)),
        ([regions("{Name=ffffffffffffffff,Type=Face}"), "-PersonInImage=_UNKNOWN_"], People()),
        (["-RegionInfoMP={Regions=[{PersonDisplayName=Zoë,Rectangle=0|,0|,1|,1}]}"], People(("Zoë",))),
        (["-PersonInImage=Anna Roe", "-PersonInImage=Anna"], People(("Anna Roe", "Anna"))),
        (["-PersonInImageName=Anna", "-XMP-mediapro:People=Ben"], People(("Anna", "Ben"))),
        ([regions(ANNA), "-PersonInImage=Roe, Anna", "-HierarchicalSubject=People|anna"], People(("Anna",))),
        ([f"-HierarchicalSubject={each}" for each in ("WHO|Roes", "WHO|Roes|Anna", "Places|Ben")], People(("Anna",))),
        ([f"-TagsList=Personen/{each}" for each in ("Anna", "Unbekannt", "Familie", "Pets/Rex")], People(("Anna",))),
        (["-LastKeywordXMP=People/Anna", "-XMP:CatalogSets=People|Ben"], People(("Anna", "Ben"))),
        (["-HierarchicalSubject=People|Age|Young", "-TagsList=people/women", "-Subject=Anna"], People()),
    ],
)
def test_each_tools_spelling(photo, tags, people):
    edit(photo, *tags)
    assert people_in([photo]) == labels_of([photo]).people == people


@pytest.mark.parametrize("layout", ["Shorthand", "OneDesc"])
def test_each_layout_of_a_region(photo, layout):
    edit(photo.with_suffix(".xmp"), "-api", f"Compact={layout}", regions("{Name=Anna,Type=Face,Area={X=1}}", BEN))
    assert people_in([photo]).names == ("Anna", "Ben")


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic", "avif", "gif"])
def test_each_kind_of_file(tmp_path, suffix):
    import pillow_heif

    photo = draw(tmp_path / f"a.{suffix.replace('heic', 'png')}")
    if suffix == "heic":
        pillow_heif.from_pillow(Image.open(photo)).save(photo := tmp_path / "a.heic")
    assert labels_of([photo]) == Labels()
    edit(photo, regions(ANNA), "-Subject=Mühle", "-Description=Am Bach", "-Title=Ausflug")
    assert labels_of([photo]) == Labels(People(("Anna",)), ("Am Bach", "Ausflug"), ("Mühle",))
    for size in (0, 9, 40, photo.stat().st_size // 2):
        (cut := tmp_path / f"cut.{suffix}").write_bytes(photo.read_bytes()[:size])
        assert people_in([cut]).names in ((), ("Anna",))


def test_a_packet_that_is_continued_or_compressed(photo, tmp_path):
    edit(photo, regions(ANNA, f"{{Name=Ben,Type=Face,Description={'x' * 70_000}}}"))
    assert b"xmp/extension" in photo.read_bytes()
    assert people_in([photo]).names == ("Anna", "Ben")
    edit(packet := tmp_path / "packet.xmp", regions(BEN))
    (info := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", packet.read_text(), zip=True)
    assert people_in([draw(tmp_path / "b.png", pnginfo=info)]).names == ("Ben",)


def test_older_fields_count_and_a_cameras_filler_does_not(photo):
    edit(photo, "-EXIF:ImageDescription=OLYMPUS DIGITAL CAMERA", "-IPTC:Keywords=Rome")
    assert labels_of([photo]) == Labels(keywords=("Rome",))
    edit(photo, "-EXIF:ImageDescription=Die Mühle")
    assert labels_of([photo]).captions == ("Die Mühle",)


def test_a_sidecar_overrules_the_photo_unless_it_is_another_files(photo):
    edit(photo, regions(ANNA))
    edit(sidecar := photo.with_suffix(".xmp"), "-Rating=3")
    assert people_in([photo]).names == ("Anna",)
    edit(sidecar, regions(BEN), "-SidecarForExtension=CR2")
    assert people_in([photo]).names == ("Ben",)
    edit(sidecar, "-SidecarForExtension=mov")
    assert people_in([photo]).names == ("Anna",)
    sidecar.write_text("<damaged")
    assert people_in([photo]).names == ("Anna",)


@pytest.mark.parametrize(
    ("name", "note", "title"),
    [
        ("a.jpg", "a.jpg.json", "a.jpg"),
        ("a.jpg", "a.jpg.suppl.json", "a.jpg"),
        ("a-edited.jpg", "a.jpg.supplemental-metadata.json", "a.jpg"),
        ("a(1).jpg", "a.jpg.supplemental-metadata(1).json", "a.jpg"),
        ("PXL_20240817_202602411.MP.jpg", "PXL_20240817_202602411.MP.jpg.supplemental-met.json", "PXL_.jpg"),
        ("x" * 47 + ".jpg", "x" * 46 + ".json", "x" * 60 + ".jpg"),
    ],
)
def test_takeouts_json(tmp_path, name, note, title):
    takeout(tmp_path / note, title, "Anna", description="At home")
    assert labels_of([draw(tmp_path / name)]) == Labels(People(("Anna",), may_be_pets=True), ("At home",))
    assert people_in([draw(tmp_path / "a(2).jpg")]) == People()
