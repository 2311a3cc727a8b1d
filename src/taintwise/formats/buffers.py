"""A file's bytes, which for a large file are mapped and not read."""

import mmap

Buffer = bytes | mmap.mmap

_RELEASE_EVERY = 2**24


class ForwardReader:
    """For offsets that only grow. It lets go of the mapped pages behind it, so memory does not follow the file."""

    def __init__(self, buffer: Buffer, first_line: int = 1) -> None:
        self._buffer = buffer
        self._line = first_line
        self._counted = self._released = 0

    def between(self, start: int, end: int) -> bytes:
        if start - self._released > _RELEASE_EVERY and isinstance(self._buffer, mmap.mmap):
            self._released = start - start % mmap.PAGESIZE
            if hasattr(mmap, "MADV_DONTNEED"):
                self._buffer.madvise(mmap.MADV_DONTNEED, 0, self._released)
        return self._buffer[start:end]

    def line_at(self, offset: int) -> int:
        while self._counted < offset:
            end = min(offset, self._counted + _RELEASE_EVERY)
            self._line, self._counted = self._line + self.between(self._counted, end).count(b"\n"), end
        return self._line
