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

    def dump(self, size, *, indented=False):
        if (size, indented) not in self._dumps:
            path = self.folder / f"dump-{len(self._dumps)}.json"
            self._dumps[size, indented] = Dump(path, size.scaled(self.scale), indented=indented)
        return self._dumps[size, indented]

    @cached_property
    def live(self):
        generated = Generator(Size(1000, 30_000).scaled(self.scale))
        cluster = LoadedCluster(self.enter_context(ControlPlane()), generated.objects(), generated.truth)
        cluster.load()
        return cluster
