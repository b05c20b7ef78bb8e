"""Opening a log so that its writer can still rename and delete it."""

import sys
from typing import IO

if sys.platform == "win32":
    import ctypes
    import msvcrt
    import os
    from ctypes import wintypes

    _GENERIC_READ, _SHARE_ALL, _OPEN_EXISTING = 0x80000000, 7, 3
    _create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    _DWORD, _POINTER = wintypes.DWORD, wintypes.LPVOID
    _create_file.argtypes = wintypes.LPCWSTR, _DWORD, _DWORD, _POINTER, _DWORD, _DWORD, _POINTER
    _create_file.restype = wintypes.HANDLE

    def _opener(path: str, flags: int) -> int:
        """Python's own leaves out FILE_SHARE_DELETE."""
        handle = _create_file(path, _GENERIC_READ, _SHARE_ALL, None, _OPEN_EXISTING, 0, None)
        if handle == wintypes.HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        return msvcrt.open_osfhandle(handle, os.O_RDONLY)

else:
    _opener = None


def opened(path: str) -> IO[bytes]:
    return open(path, "rb", buffering=0, opener=_opener)
