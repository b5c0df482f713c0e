"""Checks the structure of the source tree, and prints each violation.

- A directory includes only its own headers and those of lower layers.
- Each source file has a header of its own name.
- No cycle of calls spans object files.
"""

import argparse
import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# From the highest layer to the lowest. The directories of one layer do not include each other.
LAYERS = [
    "cli",
    "daemon",
    "admin",
    "proxy resp",
    "frontend",
    "warmup peer",
    "cache",
    "loader",
    "storage",
    "invalidation",
    "sql",
    "catalog",
    "postgres redis",
    "protocol net",
    "config stats",
    "base",
]
DEPTHS = {directory: depth for depth, layer in enumerate(LAYERS) for directory in layer.split()}


def check_includes(root: Path) -> Iterator[str]:
    for path in sorted([*root.glob("src/*/**/*.c"), *root.glob("include/*/**/*.h")]):
        relative_path = path.relative_to(root)
        directory = relative_path.parts[1]
        if directory not in DEPTHS:
            yield f"{relative_path}: {directory} is in no layer of {Path(__file__).name}"
            continue
        for included in re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE):
            if included != directory and DEPTHS.get(included, -1) <= DEPTHS[directory]:
                yield f"{relative_path}: includes {included}, which is not below {directory}"


def check_headers(root: Path) -> Iterator[str]:
    for path in sorted(root.glob("src/*/**/*.c")):
        header = path.relative_to(root / "src").with_suffix(".h")
        if f'#include "{header}"' not in path.read_text():
            yield f"{path.relative_to(root)}: does not include its own header, {header}"


def check_call_cycles(library: Path) -> Iterator[str]:
    listing = subprocess.run(
        ["nm", "--portability", "--extern-only", "--print-file-name", library],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    symbols = re.findall(r"\[(.+)\]: (\S+) (\w)", listing)
    definitions = {symbol: member for member, symbol, kind in symbols if kind != "U"}
    graph = graphlib.TopologicalSorter()
    for member, symbol, kind in symbols:
        if kind == "U" and symbol in definitions:
            graph.add(member, definitions[symbol])
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        yield f"call cycle: {' -> '.join(reversed(error.args[1]))}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the directory that holds src and include")
    parser.add_argument("library", type=Path, help="a thin archive of the object files")
    options = parser.parse_args()
    violations = [
        *check_includes(options.root),
        *check_headers(options.root),
        *check_call_cycles(options.library),
    ]
    for violation in violations:
        print(violation)
    return int(bool(violations))


if __name__ == "__main__":
    sys.exit(main())
