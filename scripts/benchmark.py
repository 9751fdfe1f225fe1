"""Time neighbourcap on the CPU, in turns with what it is measured against. Prints the ratios of the medians.

All of it takes about four minutes on two cores, once the library of `commands` has been made and read.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import torch
from workloads import commands, peer, photos, refiner, updown

PARTS = ("photos", "avx2", "commands", "training")
RARE_PARTS = ("large_photos", "refiner")
# With these, every library keeps to AVX2. That is a simulation: a real processor of that kind has other timings.
AVX2_ALONE = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
Row = tuple[str, float, float, str]  # the work, our seconds, the other's, and how the two are compared
FASTER, AS_LONG = "times as fast", "times as long"


def processor_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def race(works: Mapping[str, Callable[[], object]], args: argparse.Namespace) -> dict[str, float]:
    """In turns, so that a busy moment costs all alike. The first round warms up."""
    clock = processor_seconds if args.processor_time else time.perf_counter
    durations: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(args.rounds + 1):
        for name, work in works.items():
            began = clock()
            work()
            durations[name].append(clock() - began)
    return {name: statistics.median(seconds[1:]) for name, seconds in durations.items()}


def photo_rows(part: str, small: Path, args: argparse.Namespace) -> Iterator[Row]:
    is_limited = AVX2_ALONE.items() <= os.environ.items()
    large = photos.write_jpegs(args.photos, photos.LARGE, small.with_name("large")) if part == "large_photos" else None
    works = photos.contenders(small, large, small.parent, with_smolvlm=not (large or is_limited))
    seconds = race({name: work for name, (work, _) in works.items()}, args)
    each = {name: seconds[name] / count for name, (_, count) in works.items()}
    name = "JPEG to caption" + " of 12 megapixels" * bool(large) + " with AVX2 alone (simulated)" * is_limited
    yield f"{name}, against the backbone", each["ours_12_megapixels" if large else "ours"], each["backbone"], FASTER
    if "smolvlm" in each:
        yield f"{name}, against SmolVLM-256M", each["ours"], each["smolvlm"], FASTER


def command_rows(small: Path, args: argparse.Namespace) -> Iterator[Row]:
    works = commands.contenders(sorted(small.iterdir()), args.library, args.keep or small.parent, small.parent)
    seconds, library = race(works, args), f"{args.library:,} photos"
    yield "One photo, against the import", seconds["one_photo"], seconds["import"], AS_LONG
    yield f"A second search over {library}, against the import", seconds["search"], seconds["import"], AS_LONG
    yield f"A second caption over {library}, against find", seconds["caption_again"], seconds["find"], AS_LONG


def training_rows(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    inputs = updown.Inputs(folder)
    sides = {"ours": updown.Ours(inputs), "peer": peer.Peer(inputs, args.peer.resolve())}
    for work, name in {"xe": "An XE step", "scst": "An SCST step", "beam": "Beam search"}.items():
        seconds = race({side: getattr(works, work)() for side, works in sides.items()}, args)
        yield f"{name}, against ImageCaptioning.pytorch", seconds["ours"], seconds["peer"], FASTER


def refiner_rows(args: argparse.Namespace) -> Iterator[Row]:
    for with_gradient in (False, True):
        ours, other = race(refiner.contenders(with_gradient=with_gradient), args).values()
        yield f"The refiner{' in training' * with_gradient}, against updating its whole graph", ours, other, FASTER


def rows_of(part: str, small: Path, args: argparse.Namespace) -> Iterator[Row]:
    if part == "avx2":  # the libraries read their limits when they are imported
        command = [sys.executable, *sys.argv, "--only", "photos", "--no_heading"]
        subprocess.run(command, env=os.environ | AVX2_ALONE, check=True)
    elif part == "commands":
        yield from command_rows(small, args)
    elif part == "training":
        yield from training_rows(small.parent, args)
    else:
        yield from refiner_rows(args) if part == "refiner" else photo_rows(part, small, args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--peer", type=Path, metavar="PATH", help="ImageCaptioning.pytorch with its cider submodule, for `training`")
    add("--photos", type=Path, metavar="DIR", help="JPEG files; default: made-up ones")
    add("--keep", type=Path, metavar="DIR", help="where the library of `commands` stays for the next time")
    add("--library", type=int, default=100_000, metavar="N", help="how many photos it has")
    add("--only", nargs="+", choices=PARTS + RARE_PARTS)
    add("--rounds", type=int, default=3)
    add("--threads", type=int, default=2)
    add("--processor_time", action="store_true", help="for a busy machine, with one thread: not the clock's time")
    add("--no_heading", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    parts = args.only or [part for part in PARTS if args.peer or part != "training"]
    if "training" in parts:
        peer.check_checkout(args.peer or parser.error("`training` needs --peer."))
    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    torch.set_num_threads(args.threads)
    if AVX2_ALONE.items() <= os.environ.items():  # so that the weights get the coarser codes that it needs
        has = {name: value for name, value in torch.cpu.get_capabilities().items() if "vnni" not in name}
        torch.cpu.get_capabilities = lambda: has
    torch.manual_seed(0)
    if not args.no_heading:
        print(f"{torch.cpu.get_capabilities().get('cpu_name')}, {args.threads} threads, torch {torch.__version__}\n")
        print("| Work | Ours, seconds | The other, seconds | Ratio |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        small = photos.write_jpegs(args.photos, photos.SMALL, Path(folder, "small"))
        for part in parts:
            for work, ours, other, kind in rows_of(part, small, args):
                ratio = other / ours if kind == FASTER else ours / other
                print(f"| {work} | {ours:.3f} | {other:.3f} | {ratio:.2f} {kind} |", flush=True)


if __name__ == "__main__":
    main()
