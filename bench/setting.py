"""What the groups of rows share. A dump is written, and the live cluster is loaded, once and on first use."""

from contextlib import ExitStack
from functools import cached_property

from bench.dumps import Dump
from bench.generator import Generator, Size
from bench.live import LoadedCluster
from controlplane import ControlPlane


class Setting(ExitStack):
    def __init__(self, folder, scale, rounds, descheduler):
        super().__init__()
        self.folder = folder
        self.scale = scale
        self.rounds = rounds
        self.descheduler = descheduler
        self._dumps = {}

    def dump(self, size, form="compact"):
        if (size, form) not in self._dumps:
            path = self.folder / f"dump-{len(self._dumps)}.{'yaml' if form == 'yaml' else 'json'}"
            self._dumps[size, form] = Dump(path, size.scaled(self.scale), form)
        return self._dumps[size, form]

    @cached_property
    def live(self):
        return self.load(Size(1000, 30_000), self)

    def load(self, size, stack):
        """A cluster that lasts as long as the stack."""
        generated = Generator(size.scaled(self.scale))
        cluster = LoadedCluster(stack.enter_context(ControlPlane()), generated.objects(), generated.truth)
        cluster.load()
        return cluster
