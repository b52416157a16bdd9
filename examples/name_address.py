#!/usr/bin/env python3
"""name_address.py FILE ADDRESS: prints the function, line and inlined calls at an address, through ctypes."""

import os
import sys
from ctypes import CDLL, POINTER, Structure, byref, c_char_p, c_int, c_size_t, c_uint16, c_uint32, c_uint64, c_void_p
from ctypes import sizeof
from typing import Optional


class CaptureOpts(Structure):
    """An option struct may end early: the size says how much of it there is."""
    _fields_ = [("size", c_size_t), ("path", c_char_p), ("elf", c_char_p)]


class Query(Structure):
    _fields_ = [("address", c_uint64), ("time_ns", c_uint64), ("pid", c_uint32), ("flags", c_uint32)]


class Location(Structure):
    _fields_ = [("address", c_uint64), ("object", c_void_p), ("offset", c_uint64), ("flags", c_uint32),
                ("evidence", c_uint16), ("reason", c_uint16)]


class Frame(Structure):
    _fields_ = [("function", c_char_p), ("file", c_char_p), ("line", c_uint32), ("column", c_uint32),
                ("discriminator", c_uint32), ("function_line", c_uint32)]


class Result(Structure):
    _fields_ = [("address", c_uint64), ("object", c_char_p), ("build_id", c_void_p), ("build_id_size", c_size_t),
                ("offset", c_uint64), ("symbol", c_char_p), ("symbol_offset", c_uint64), ("symbol_size", c_uint64),
                ("frames", POINTER(Frame)), ("frame_count", c_size_t), ("aliases", c_void_p),
                ("alias_count", c_size_t), ("evidence", c_int), ("reason", c_int)]


lib = CDLL("libsymvault.so.0")
for fallible in lib.symv_store_create, lib.symv_capture_create, lib.symv_batch_create, lib.symv_symbolize:
    fallible.restype = c_void_p
lib.symv_error_message.restype = lib.symv_reason_name.restype = c_char_p
lib.symv_batch_result.restype = POINTER(Result)


def check(error: Optional[int]) -> None:
    if error:
        sys.exit(os.fsdecode(lib.symv_error_message(c_void_p(error))))


def main(path: str, address: int) -> None:
    store, capture, batch, location = c_void_p(), c_void_p(), c_void_p(), Location()
    sources = CaptureOpts(size=sizeof(CaptureOpts), elf=os.fsencode(path))
    check(lib.symv_store_create(None, byref(store)))
    check(lib.symv_capture_create(store, byref(sources), byref(capture)))
    check(lib.symv_batch_create(store, None, byref(batch)))
    lib.symv_locate(capture, byref(Query(address)), c_size_t(1), byref(location))
    check(lib.symv_symbolize(batch, byref(location), c_size_t(1)))

    result = lib.symv_batch_result(batch, c_size_t(0)).contents
    for frame in result.frames[:result.frame_count]:
        print(f"{os.fsdecode(frame.function or b'??')} {os.fsdecode(frame.file or b'??')}:{frame.line}")
    if result.reason:
        print("no name:", lib.symv_reason_name(result.reason).decode())

    lib.symv_batch_destroy(batch)
    lib.symv_capture_destroy(capture)
    lib.symv_store_destroy(store)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], int(sys.argv[2], 16))
