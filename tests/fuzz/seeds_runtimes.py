"""Command lines, names of JIT code, and functions as each walker sends them."""

import struct
from pathlib import Path

TEXTS = [
    "python3\0-uX\0dev\0-m\0http.server\0--\0a.py",
    "java\0-cp\0a.jar\0--module=a/b.C\0@options",
    "node\0-r\0hook\0--inspect\0--eval\0a.mjs",
    "busybox\0sh\0-euo\0pipefail\0--rcfile\0a\0--\0a.sh",
    "php8.2\0-d\0a=b\0--file\0a.php",
    "gunicorn: worker [shop:create(1)]",
    "sidekiq 7.1.2 shop [0 of 5 busy]",
    "JS:*total file:///srv/my cart.js:12:15",
    "long com.example.Cart.total(int, java.lang.String[])",
]


def part(content: bytes, width: int) -> bytes:
    return struct.pack("<II", len(content), width) + content + bytes(-len(content) % 8)


def write_seeds(folder: Path, build: Path) -> None:
    for number, text in enumerate(TEXTS):
        (folder / str(number)).write_text(text)
    code = write_seeds.__code__
    name, file = part(code.co_qualname.encode(), 1), part("/é/猫.py".encode("utf-16-le"), 2)
    first_line = struct.pack("<Q", code.co_firstlineno)
    (folder / "code").write_bytes(first_line + name + file + part(code.co_linetable, 1))
    method = [b"com/example/Cart$$Lambda$14+0x0000000800c03000", b"total", b"Cart.java"]
    (folder / "method").write_bytes(bytes(8) + b"".join(part(text, 1) for text in method))
    path = part(b"cart.js", 1) + part("file:///猫/".encode("utf-16-le"), 2)
    (folder / "function").write_bytes(first_line + name + bytes(8) + path)
    closure = [b"class@anonymous\0/srv/cart.php:3$0", b"{closure:total():12}", b"/srv/cart.php"]
    (folder / "closure").write_bytes(first_line + b"".join(part(text, 1) for text in closure))
    block = ["block (2 levels) in größe".encode(), b"/srv/cart.rb", b"Shop::Cart"]
    (folder / "block").write_bytes(first_line + b"".join(part(text, 1) for text in block))
