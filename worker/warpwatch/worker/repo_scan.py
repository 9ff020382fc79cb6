"""Scans a repository, without running any of its code, to suggest a first configuration."""

import os
import re
import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from warpwatch.worker.git import command as git
from warpwatch.worker.git import export
from warpwatch.worker.git.checkout import Checkout

# Libraries that generate or ship kernels: the module's name, and its distribution's name.
_LIBRARIES = {
    "apex": "apex",
    "causal_conv1d": "causal-conv1d",
    "cutlass": "nvidia-cutlass-dsl",
    "deep_gemm": "deep-gemm",
    "fla": "flash-linear-attention",
    "flash_attn": "flash-attn",
    "flashinfer": "flashinfer-python",
    "helion": "helion",
    "liger_kernel": "liger-kernel",
    "mamba_ssm": "mamba-ssm",
    "quack": "quack-kernels",
    "sgl_kernel": "sgl-kernel",
    "tilelang": "tilelang",
    "torchao": "torchao",
    "transformer_engine": "transformer-engine",
    "transformers": "transformers",
    "vllm": "vllm",
    "xformers": "xformers",
}
_IMPORT = re.compile(r"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)
_MEASURABLE = re.compile(
    r"^[^#\n]*(\bperf_report\s*\(|\.run\([^)]*\bprint_data\b|\bwarpwatch\.bench\b)", re.MULTILINE
)
_OWN_HARNESS = re.compile(
    r"^[^#\n]*\b(do_bench(_cudagraph)?\(|bench_gpu_time\w*\(|torch\.utils\.benchmark\b|proton\.start\()",
    re.MULTILINE,
)
_TEST = re.compile(r"^\s*def test_", re.MULTILINE)
# A script does its work under a test of __name__, or in a statement at its top level.
_SCRIPT = re.compile(r"^(if __name__ ==|for |with |print\()", re.MULTILINE)
_PROGRAM = re.compile(r"(train|finetune|generate|infer|decode)\w*\.py")


@dataclass(frozen=True)
class RepositoryScan:
    """``benchmarks`` are the measurable files in the suite, and ``elsewhere`` those outside it."""

    branch: str
    suite: str | None
    benchmarks: list[str]
    elsewhere: list[str]
    other_harnesses: list[str]
    # The commands that are worth recording, by a name for each.
    commands: dict[str, str]
    packages: list[str]
    has_native_code: bool


def scan_repository(checkout: Checkout, home: Path, suite: str | None) -> RepositoryScan:
    names = sorted({*export.tracked_files(checkout.root), *export.untracked_files(checkout.root, home)})
    sources = {
        name: file.read_text(errors="replace")
        for name in names
        if name.endswith(".py") and (file := checkout.root / name).is_file()
    }
    measurable = [name for name, source in sources.items() if _MEASURABLE.search(source)]
    others = [
        name for name, source in sources.items() if name not in measurable and _OWN_HARNESS.search(source)
    ]
    named = [name for name in names if name in sources and "bench" in str(PurePosixPath(name).parent).lower()]
    suite = suite or _likeliest_suite(measurable or [name for name in others if name in named] or named)
    inside = [name for name in measurable if suite and PurePosixPath(name).is_relative_to(suite)]
    own = {part for name in sources for part in PurePosixPath(name).with_suffix("").parts[:2]}
    imported = {module for name in inside for module in _IMPORT.findall(sources[name])} - own
    return RepositoryScan(
        branch=_main_branch(checkout),
        suite=suite,
        benchmarks=inside,
        elsewhere=[name for name in measurable if name not in inside],
        other_harnesses=others,
        commands=_commands({name: sources[name] for name in sources if name not in measurable}, others),
        packages=sorted(_LIBRARIES[module] for module in imported & _LIBRARIES.keys()),
        has_native_code=any(name.endswith(".cu") for name in names),
    )


def _commands(sources: dict[str, str], harnesses: list[str]) -> dict[str, str]:
    """Proposes programs, and the scripts and tests that time something, perhaps through a sibling."""
    commands = {}
    for name, source in sources.items():
        file = PurePosixPath(name)
        siblings = {each.stem for each in map(PurePosixPath, harnesses) if each.parent == file.parent}
        times = name in harnesses or not siblings.isdisjoint(_IMPORT.findall(source))
        is_program = bool(_PROGRAM.fullmatch(file.name)) and "torch" in source
        if times and _TEST.search(source):
            commands[str(file.with_suffix(""))] = shlex.join(["pytest", name])
        elif (times or is_program) and _SCRIPT.search(source):
            commands[str(file.with_suffix(""))] = shlex.join(["python", name])
    return commands


def _likeliest_suite(files: list[str]) -> str | None:
    """Guesses the suite's folder. It prefers a top folder named for benchmarks, then the fullest one."""
    tops = Counter(name.partition("/")[0] if "/" in name else "." for name in files)
    if not tops:
        return None
    top = max(tops, key=lambda name: ("bench" in name.lower(), tops[name]))
    folders = [PurePosixPath(name).parent for name in files if PurePosixPath(name).is_relative_to(top)]
    common = PurePosixPath(os.path.commonpath(folders))
    # Take the outermost folder named for benchmarks, so that later ones in sibling folders count too.
    named = [each for each in (common, *common.parents) if "bench" in each.name.lower()]
    return str(named[-1] if named else common)


def _main_branch(checkout: Checkout) -> str:
    def pointed_at(ref: str, prefix: str) -> str:
        return git.output(checkout.root, "symbolic-ref", "--quiet", ref).removeprefix(prefix)

    usual = (
        name for name in ("main", "master") if checkout.resolve(name) or checkout.resolve(f"origin/{name}")
    )
    remote = pointed_at("refs/remotes/origin/HEAD", "refs/remotes/origin/")
    return remote or next(usual, "") or pointed_at("HEAD", "refs/heads/") or "main"
