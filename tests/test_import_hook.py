"""`import neighbourcap` registers the Auto classes, and leaves torch alone until they are imported."""

import subprocess
import sys

import pytest

LOADS = """
from importlib.resources import files
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

STARTER = files("neighbourcap") / "starter"
assert type(AutoProcessor.from_pretrained(STARTER)).__name__ == "CaptionProcessor"
assert type(AutoModelForImageTextToText.from_pretrained(STARTER)).__name__ == "AiAForImageCaptioning"
assert type(AutoConfig.for_model("neighbourcap_attribute")).__name__ == "AttributeDrivenConfig"
assert type(AutoConfig.for_model("neighbourcap_ensemble")).__name__ == "CaptionEnsembleConfig"
"""
ORDERS = {
    "before transformers": "import sys, neighbourcap.cli.main\nassert 'torch' not in sys.modules",
    "after transformers": "from transformers import AutoModel\nimport neighbourcap",
    "a module that imports transformers": "from neighbourcap import BackboneFamily",
}


def python(program, folder=None):
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("order", ORDERS)
def test_the_auto_classes_load_the_starter(order):
    python(f"{ORDERS[order]}{LOADS}")


@pytest.fixture
def packages(tmp_path):
    """Two packages that import each other as transformers and this one do."""
    modules = {
        "library/__init__": "",
        "library/auto": "table = []",
        "library/model": "from .auto import table\nclass Model: ...",
        "addon/__init__": "from neighbourcap.import_hook import import_after\n"
        "import_after('library.auto', ['addon.family'])",
        "addon/base": "from library.model import Model\nclass Base(Model): ...",
        "addon/family": "from library.model import Model, table\nfrom .base import Base\ntable.append('family')",
    }
    for name, source in modules.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.py").write_text(source)
    return tmp_path


@pytest.mark.parametrize(
    "imports",
    [
        "addon, library.auto",
        "library.auto, addon",
        "library, addon, library.model",
        "addon.base",
        "addon.family",
    ],
)
def test_the_followers_run_once_whatever_is_imported_first(packages, imports):
    assert python(f"import sys, {imports}\nprint(*sys.modules['library.auto'].table)", packages) == ["family"]


def test_a_thread_that_imports_the_trigger_finds_the_followers_done(packages):
    program = """
import addon
from concurrent.futures import ThreadPoolExecutor

def look(_):
    from library.auto import table
    return list(table)

print(*ThreadPoolExecutor(1).submit(look, 0).result())
"""
    assert python(program, packages) == ["family"]


def test_the_hook_leaves_no_trace(packages):
    program = """
import sys, neighbourcap
finders = list(sys.meta_path)
import addon, library.auto
print(sys.meta_path == finders, type(library.auto.__loader__).__name__, type(library.auto.__spec__.loader).__name__)
"""
    assert python(program, packages) == ["True", "SourceFileLoader", "SourceFileLoader"]
