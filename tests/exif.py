"""ExifTool as a person would run it, to prepare files and to read back what was written."""

import json
import re
import shutil
import subprocess

import pytest

IS_MISSING, REASON = not shutil.which("exiftool"), "needs ExifTool on PATH"
needs_exiftool = pytest.mark.skipif(IS_MISSING, reason=REASON)

# Written for these tests, in the layouts of darktable and of Lightroom.
DARKTABLE = """<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="XMP Core 4.4.0-Exiv2">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:darktable="http://darktable.sf.net/"
    xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:lr="http://ns.adobe.com/lightroom/1.0/"
    xmlns:exif="http://ns.adobe.com/exif/1.0/" exif:DateTimeOriginal="2024:05:01 10:00:00.000"
    xmp:Rating="4" darktable:xmp_version="5" darktable:history_end="2">
   <darktable:masks_history><rdf:Seq/></darktable:masks_history>
   <darktable:history><rdf:Seq>
     <rdf:li darktable:num="0" darktable:operation="exposure" darktable:params="00000000" darktable:multi_name=""/>
     <rdf:li darktable:num="1" darktable:operation="crop" darktable:params="gz12eJxj+A/==" darktable:multi_name="1"/>
   </rdf:Seq></darktable:history>
   <dc:subject><rdf:Bag><rdf:li>Rome</rdf:li><rdf:li>places</rdf:li><rdf:li>007</rdf:li></rdf:Bag></dc:subject>
   <lr:hierarchicalSubject><rdf:Bag><rdf:li>places|Rome</rdf:li><rdf:li>007</rdf:li></rdf:Bag></lr:hierarchicalSubject>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
"""
LIGHTROOM = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
    xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" xmp:Rating="5" xmp:Label="Red" crs:Exposure2012="+0.50">
   <crs:ToneCurvePV2012><rdf:Seq><rdf:li>0, 0</rdf:li><rdf:li>255, 250</rdf:li></rdf:Seq></crs:ToneCurvePV2012>
   <crs:MaskGroupBasedCorrections><rdf:Seq><rdf:li>
    <rdf:Description crs:What="Correction" crs:LocalExposure2012="0.25" crs:SomethingNew="true">
     <crs:CorrectionMasks><rdf:Seq><rdf:li crs:What="Mask/Gradient" crs:ZeroX="0.5"/></rdf:Seq></crs:CorrectionMasks>
    </rdf:Description>
   </rdf:li></rdf:Seq></crs:MaskGroupBasedCorrections>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
"""


def run_exiftool(words):
    """Tests that call it often put a running ExifTool in its place."""
    return subprocess.run(["exiftool", *words], capture_output=True, text=True, errors="replace").stdout


def tags(file):
    """All of a file's metadata by `group:name`."""
    words = ["-json", "-G1", "-n", "-struct", "--composite", "--File:all", "--XMPToolkit", str(file.absolute())]
    printed = run_exiftool(words)
    (found,), _ = json.JSONDecoder().raw_decode(printed, printed.index("[{"))
    return {name: value for name, value in found.items() if name not in ("SourceFile", "ExifTool:ExifToolVersion")}


def description(file):
    return tags(file).get("XMP-dc:Description")


def edit(file, *changes):
    if IS_MISSING:
        pytest.skip(REASON)
    printed = run_exiftool(["-overwrite_original", *changes, str(file.absolute())])
    assert re.search(r"1 (image|output) files (updated|created|unchanged)", printed), printed


def contents(folder):
    """Tells a file that was written again, even with the same bytes."""
    return {path: (path.read_bytes(), path.stat().st_ino) for path in folder.rglob("*") if path.is_file()}
