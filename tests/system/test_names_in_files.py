"""The names that the indexer finds in files of every making, asked for by address."""

import pytest
from binaries import compile_to, locate, symbols, tool

LINKINGS = {
    "pie": "-pie",
    "fixed": "-no-pie",
    "static": "-static",
    "gold": "-fuse-ld=gold",
    "lld": "-fuse-ld=lld",
    "mold": "-fuse-ld=mold",
}


def names_at(binary, addresses):
    return [chain[-1][0] for chain in locate(binary, addresses)]


def all_names(binary):
    return set(names_at(binary, [code.start for code in symbols(binary).values()]))


@pytest.mark.parametrize("linking", LINKINGS)
def test_assembly_without_a_size_is_named_up_to_its_end(tmp_path, linking):
    binary = compile_to(tmp_path / "awkward", "awkward.c", "-g0", LINKINGS[linking])
    start = symbols(binary)["exported"].start
    assert names_at(binary, range(start, start + 9)) == (
        ["exported"] * 2
        + ["hidden"] * 2
        + ["sizeless"] * 2
        + ["inner_label"]
        + ["after_sizeless"] * 2
    )


def test_stripped_function_does_not_take_its_neighbours_name(tmp_path):
    binary = compile_to(tmp_path / "awkward", "awkward.c", "-rdynamic")
    start = symbols(binary)["exported"].start
    tool("strip", binary)
    assert names_at(binary, range(start, start + 9)) == (
        ["exported"] * 2 + [""] * 2 + ["sizeless"] * 3 + [""] * 2
    )


@pytest.mark.parametrize(
    "flags", ["-fuse-ld=bfd", "-fuse-ld=lld", "-fuse-ld=mold", "-Wl,-z,ibtplt"]
)
def test_stub_is_named_after_its_target(tmp_path, flags):
    binary = compile_to(tmp_path / "awkward", "awkward.c", flags, "-fno-optimize-sibling-calls")
    listing = tool("objdump", "--disassemble=main", "--no-show-raw-insn", binary)
    target = int(listing.partition("call")[2].split()[0], 16)
    assert names_at(binary, [target])[0] in ("strtol@plt", "strtol$plt")


def test_cpp_is_demangled_without_parameters(tmp_path):
    assert all_names(compile_to(tmp_path / "shapes", "shapes.cc", "-O0", "-g0")) >= {
        "geometry::Polygon<double, 3>::longest",
        "geometry::Polygon<double, 3>::operator<",
        "geometry::Polygon<double, 3>::longest(double)::{lambda(double, double)#1}::operator()",
        "(anonymous namespace)::count_words",
    }


@pytest.mark.parametrize(
    "flags, generic",
    [([], "longest"), (["-Csymbol-mangling-version=v0"], "longest::<u64>")],
    ids=["default", "v0"],
)
@pytest.mark.slow
def test_rust_is_demangled_without_hashes(tmp_path, flags, generic):
    names = all_names(compile_to(tmp_path / "shapes", "shapes.rs", "-Copt-level=0", *flags))
    assert "<[u64: 3] as shapes::geometry::Sides>::perimeter" in names
    assert names & {f"shapes::geometry::{generic}", "shapes::geometry::longest::<u64>"}
    assert not [name for name in names if name.startswith(("_ZN", "_R")) or "$LT$" in name]
