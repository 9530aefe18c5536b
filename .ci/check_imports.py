"""Checks that core's modules import only from those above them in its `lib.rs`, and that no
modules of the other crates import one another in a circle."""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

CRATES = Path(__file__).parent.parent / "crates"
ORDERED = "ctxfold-core"
WITHOUT_CIRCLES = ["ctxfold", "ctxfold-cli", "ctxfold-proxy"]


def code_of(file: Path) -> str:
    """Comments may link to anything."""
    return re.sub(r"(?m)^\s*//.*$", "", file.read_text())


def names_used(file: Path, source: Path) -> set[str]:
    """The names in the crate's root that a file reaches for."""
    depth = len(file.relative_to(source).parts) - (file.name == "mod.rs")
    code = code_of(file).split("#[cfg(test)]\nmod ")[0]
    root = rf"(?:\bcrate::|(?<!::)\b(?:super::){{{depth}}}(?!super))"
    names = set(re.findall(root + r"(\w+)", code))
    for group in re.findall(root + r"\{([^;]*)\}", code):
        names.update(re.findall(r"(?:^|,)\s*(\w+)", re.sub(r"\{[^{}]*\}", "", group)))
    return names


def imports_of(crate: str) -> dict[str, set[str]]:
    """What each module imports, in the order in which the root declares them. A name that the root
    re-exports stands for its module."""
    source = CRATES / crate / "src"
    root = code_of(next(file for name in ["lib.rs", "main.rs"] if (file := source / name).exists()))
    modules = re.findall(r"(?m)^(?:pub )?mod (\w+);", root)
    homes = {module: module for module in modules}
    for module, names in re.findall(r"(?m)^pub use (\w+)::([^;]*);", root):
        homes |= dict.fromkeys(re.findall(r"\w+", names), module)

    imports: dict[str, set[str]] = {module: set() for module in modules}
    for module in modules:
        for file in [*source.glob(f"{module}.rs"), *source.glob(f"{module}/**/*.rs")]:
            imports[module] |= {homes.get(name, name) for name in names_used(file, source)}
        imports[module].discard(module)
    return imports


def faults() -> list[str]:
    found, above = [], set[str]()
    for module, imported in imports_of(ORDERED).items():
        found += [
            f"{ORDERED}: {module} imports {name}, which is not above it"
            for name in imported - above
        ]
        above.add(module)
    for crate in WITHOUT_CIRCLES:
        try:
            TopologicalSorter(imports_of(crate)).prepare()
        except CycleError as circle:
            found.append(f"{crate}: a circle of imports: {' <- '.join(circle.args[1])}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
