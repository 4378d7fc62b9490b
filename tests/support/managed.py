"""The builds of Java and Node that tests and benchmarks run, and their programs for them."""

import hashlib
import subprocess
import zipfile
from pathlib import Path

from archive import cached, unpacked
from conda import conda_program
from paths import PROGRAMS, ROOT

SOURCES = ROOT / "tests/programs/runtimes"
WEB = ROOT / "client/render/web"
TSC: list[str | Path] = [WEB / "node_modules/typescript/bin/tsc", "--project", WEB]
DEBIAN_NODE = ["nodejs", "libnode108", "node-acorn", "node-cjs-module-lexer", "node-undici"]

Command = list[str | Path]


def java_classes() -> Path:
    """A folder with all of the Java programs, for every JDK from 8 on."""
    sources = sorted(SOURCES.glob("*.java"))
    digest = hashlib.sha256(b"".join(p.read_bytes() for p in sources))

    def compile_all(folder: Path) -> None:
        javac: Command = ["javac", "--release=8", "-Xlint:all,-options", "-Werror", "-d", folder]
        subprocess.run([*javac, *sources], check=True)

    return cached(f"java-{digest.hexdigest()[:12]}", compile_all)


def java_service(java: Path, *options: str) -> Command:
    return [java, *options, "-cp", java_classes(), "Service", PROGRAMS / "libbridge.so"]


def jdk_program(build: str, name: str = "java") -> Path | None:
    """`build` is "debian", or a version of conda-forge's; None without micromamba."""
    return Path("/usr/bin", name) if build == "debian" else conda_program(f"openjdk={build}", name)


def javac_command(javac: Path, output: Path) -> Command | None:
    """Compiles some of JDK 8's own library, in a few seconds; None without micromamba."""
    if not (old := jdk_program("8")):
        return None
    home = old.parents[1]

    def unpack(folder: Path) -> None:
        with zipfile.ZipFile(home / "src.zip") as archive:
            archive.extractall(
                folder, [n for n in archive.namelist() if n.startswith("java/util/")]
            )

    sources = sorted(cached("java-util-8", unpack).glob("java/util/**/*.java"))
    version = ["-source", "8", "-target", "8", "-bootclasspath", str(home / "jre/lib/rt.jar")]
    return [javac, "-nowarn", *version, "-d", output, *sources]


def debian_node() -> Command:
    """Debian's stripped build, unpacked, since it conflicts with any other that is installed."""
    packages = [name if "node-" in name else f"{name}/bookworm-security" for name in DEBIAN_NODE]
    root = unpacked("debian-node", packages)
    # It reads some of its own modules from there.
    script = 'mount --bind "$0/share" /usr/share && exec "$0/bin/node" "$@"'
    library = f"LD_LIBRARY_PATH={next(root.glob('lib/*-linux-gnu'))}"
    return ["env", library, "unshare", "--mount", "sh", "-c", script, root]


def node_command(build: str) -> Command | None:
    """`build` is "debian", "installed", or a version of conda-forge's; None without micromamba."""
    if build in ("debian", "installed"):
        return debian_node() if build == "debian" else ["node"]
    program = conda_program(f"nodejs={build}", "node")
    return [program] if program else None
