"""A stripped program, its debug file, and a store of samples in it."""

import functools
import shutil

from binaries import ABC, build_id, compile_to, lines_marked, split_debug, symbolize, symbols
from stores import cpu, frame, lookback, thread, window, write_store

MOVED = "/nonexistent"
MOVE_SOURCE = f"-fdebug-prefix-map=/={MOVED}/"
NAMELESS = {"abc;[abc+0x1];[abc+0x2];[abc+0x3]": 500_000, "abc;[abc+0x1];[abc+0x4]": 300_000}
NAMED = {"abc;main;A;B": 500_000, "abc;main;C;mix_[i];stir_[i]": 300_000}


class Program:
    """abc, with its debug file put aside where nothing looks."""

    def __init__(self, folder, *flags, source="abc.c", prepare=lambda binary: None):
        self.folder = folder
        self.path = compile_to(folder / "bin/abc", source, *flags)
        self.build_id = build_id(self.path)
        self.functions = symbols(self.path)
        self.stacks = self.sample_stacks()
        prepare(self.path)
        self.debug = split_debug(self.path, folder / "aside/abc.debug")

    def sample_stacks(self):
        every = [address for name in ("A", "B", "C") for address in self.functions[name]]
        chains = dict(zip(every, symbolize(self.path, every)))

        def at(mark, number):
            place = str(ABC), lines_marked(mark)[-1]
            return self.frame(
                number,
                next(
                    a
                    for a in every
                    if place == (chains[a][0][1].removeprefix(MOVED), chains[a][0][2])
                ),
            )

        main = self.frame(1, self.functions["main"].start)
        return [main, at("CALL OF B", 2), at("LOOP OF B", 3)], [main, at("LOOP OF STIR", 4)]

    def frame(self, number, address):
        name = f"[abc+{number:#x}]@{self.path}"
        return frame(name, build_id=self.build_id, address=address, nameless=True)

    def samples(self, who=thread("abc")):
        return [cpu(who, stack, us) for stack, us in zip(self.stacks, NAMELESS.values())]

    @functools.cached_property
    def store(self):
        return write_store(self.folder / "store", window(0, *self.samples()))

    def install(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(self.debug, path)

    def ask(self, command, *words, **options):
        return lookback(command, "--dir", self.store, *words, **options)


def weights(result):
    pairs = (line.rsplit(" ", 1) for line in result.stdout.splitlines())
    return {stack: int(weight) for stack, weight in pairs}
