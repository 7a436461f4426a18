"""Large `bytes` that are filled in place."""

import ctypes
import io
import mmap

_HUGE_PAGE = 2 << 20
_libc = ctypes.CDLL(None)


def allocate(size: int) -> io.BytesIO:
    """Fill it through `getbuffer()`. Once that is released, `getvalue()` makes no copy.

    On a fast network, most of a large read's time would go to faulting in fresh 4 KiB pages, so
    this asks for huge ones, as NumPy does.
    """
    buffer = io.BytesIO(bytes(size))
    if size >= 2 * _HUGE_PAGE and (advice := getattr(mmap, "MADV_HUGEPAGE", None)):
        with buffer.getbuffer() as view:
            address = ctypes.addressof(ctypes.c_char.from_buffer(view))
        skipped = -address % mmap.PAGESIZE
        _libc.madvise(ctypes.c_void_p(address + skipped), ctypes.c_size_t(size - skipped), advice)
    return buffer
