"""Makes each fuzz target's seeds, from the project's own programs: python3 -m tests.fuzz.seeds FOLDER."""

import io
import os
import random
import struct
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support import SYMVAULT, run
from tests.support.cores import made_core, note
from tests.support.paths import find_tool

HERE = Path(__file__).resolve().parent
SEPARATOR = b"%%\n"
TEXT = 0xffffffff81000000

KALLSYMS = b"""0000000000000000 A fixed_percpu_data
ffffffff81000000 T _text
ffffffff81000000 T _stext
ffffffff81000010 t __pfx_work
ffffffff81000020 T work
ffffffff81000080 t work.cold
ffffffff81001000 T _entry_trampoline
ffffffff81002000 T _etext
ffffffff81003000 D jiffies
fffffe0000006000 t __entry_SYSCALL_64_trampoline
ffffffffc0001000 t queue_push\t[netdrv]
ffffffffc0001040 T queue_run\t[netdrv]
ffffffffc0002000 d queue\t[netdrv]
ffffffffc0008000 t ftrace_trampoline\t[__builtin__ftrace]
ffffffffc0009010 t bpf_prog_6deef7357e7b4530_drop\t[bpf]
"""

LOG = b"""[    0.000000] Linux version 6.1.0-1-amd64 (gcc) #1 SMP
[   12.5] ------------[ cut here ]------------
[   12.5] CPU: 0 PID: 81 Comm: app Not tainted 6.1.0-1-amd64 #1 0123456789abcdef0123456789abcdef01234567
RIP: 0010:work+0x10/0x60
 ? queue_push+0x37/0x40 [netdrv 0123456789abcdef0123456789abcdef01234567]
IP: [<ffffffffc0001008>] queue_push+0x8/0x40
pc : work+0x4/0x60
[<8010cbe0>] (work) from [<807ca5f4>] (queue_run+0xc8/0x114)
NIP [c0000000001f6fd0] work+0x10/0x60
epc   : 8576591c work+0x10/0x60
Krnl PSW : 0704e00180000000 000000001857277a (work+0x32/0x60)
Kernel Offset: 0x1e000000 from 0xffffffff81000000
./app(+0x1165)[0x55d0c0a01165] ./app(run+0x15)[0x401165]
==812==ERROR: AddressSanitizer
    #0 0x55d0c0a01165  (/usr/bin/app+0x1165) (BuildId: 9f3c0011223344556677)
app[812]: segfault at 0 ip 000055d0c0a01165 sp 00007ffc error 4 in app[55d0c0a01000+2000]
        work+16
        0xffffffff81000024
"""


def library(name, *flags, cc="gcc"):
    run(cc, "-O2", "-fPIC", "-shared", "-nostdlib", "-Wl,--build-id,-z,norelro,-z,noseparate-code", *flags,
        HERE / "seed_program.c", "-o", name)
    return Path(name).read_bytes()


def foreign(target, *flags):
    return library(target, "-g", f"--target={target}", "-fuse-ld=lld", *flags, cc="clang")


def elf():
    yield library("plain", "-g1", "-fcf-protection", "-Wl,-z,ibtplt")
    yield library("zlib", "-g", "-gz")
    yield library("zdebug", "-g", "-gz=zlib-gnu")
    yield library("object", "-g", "-c")
    yield run("xz", "-c", "object").output
    run("objcopy", "--compress-debug-sections=zstd", "plain", "zstd")
    run("sh", "-c", "objcopy --only-keep-debug plain mini && xz mini && "
        "objcopy -S --add-section .gnu_debugdata=mini.xz --add-gnu-debuglink=plain plain stripped")
    yield from (Path(name).read_bytes() for name in ("zstd", "stripped"))
    yield from map(foreign, ["aarch64-linux-gnu", "thumbv7-linux-gnueabihf", "powerpc64-linux-gnu", "i686-linux-gnu"])
    yield foreign("s390x-linux-gnu", "-c")
    Path("pclntab").write_bytes(go_table())
    run("objcopy", "-g", "--add-section", ".gopclntab=pclntab",
        "--set-section-flags", ".gopclntab=alloc,readonly,contents",
        "--change-section-address", ".gopclntab=0x8000", "plain", "go")
    yield Path("go").read_bytes()


def go_table():
    """Go 1.18's table of one function: real ones are a hundred times larger than a seed should be."""
    names, units, files = b"main.main\0\0\0", struct.pack("<I", 0), b"main.go\0"
    values = bytes([0, 2, 0x7f, 0, 0x16, 0x20, 2, 0x5f, 0, 0, 0, 0])
    function = struct.pack("<IiiIIIIIIBBBB", 0, 0, 0, 0, 1, 1, 4, 3, 0, 0, 0, 0, 4)
    function += struct.pack("<3I4I", 0, 0, 1, *[0] * 4)
    tables = [names, units, files, values, struct.pack("<4I", 0, 16, 0x7f, 0) + function]
    offsets = [72 + sum(map(len, tables[:i])) for i in range(len(tables))]
    start = int(run("sh", "-c", "objdump -h plain | awk '$2 == \".text\" { print $4 }'").stdout, 16)
    return struct.pack("<IHBB8Q", 0xfffffff0, 0, 1, 8, 1, 1, start, *offsets) + b"".join(tables)


def dwarf():
    for cc in ("gcc", "clang"):
        for version in (2, 4, 5):
            yield library(f"{cc}{version}", f"-gdwarf-{version}", "-ffunction-sections", cc=cc)
        for version in (4, 5):
            library(f"split{cc}{version}.o", f"-gdwarf-{version}", "-gsplit-dwarf", "-c", cc=cc)
            run(cc, "-shared", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro", f"split{cc}{version}.o", "-o", "split")
            yield Path("split").read_bytes() + SEPARATOR + Path(f"split{cc}{version}.dwo").read_bytes()
            if cc == "clang" and find_tool("llvm-dwp-19"):
                run("llvm-dwp-19", f"split{cc}{version}.dwo", "-o", "package")
                yield Path("split").read_bytes() + SEPARATOR + Path("package").read_bytes()
    yield library("lto", "-g", "-flto")
    yield library("wide", "-g", "-gdwarf64")
    yield foreign("powerpc64-linux-gnu")
    if find_tool("dwz"):
        library("twin", "-gdwarf-4", "-ffunction-sections")
        run("dwz", "-m", "shared", "gcc4", "twin")
        yield Path("gcc4").read_bytes() + SEPARATOR + Path("shared").read_bytes()


def index():
    library("indexed", "-g", "-Wl,-z,separate-code")
    run(SYMVAULT, "store", "--store", "store", "add", "indexed")
    files = (path.read_bytes() for path in Path("store").rglob("*") if path.is_file())
    return [content for content in files if content.startswith(b"SYMVINDX")]


def unwind():
    yield library("frames", "-s")
    yield library("pointers", "-s", "-fno-omit-frame-pointer", "-Wl,--no-eh-frame-hdr")
    yield library("debug_frame", "-g1", "-fno-asynchronous-unwind-tables")
    yield foreign("aarch64-linux-gnu", "-mbranch-protection=standard", "-s")


def kallsyms():
    modules = b"netdrv 16384 - - Live 0xffffffffc0001000 (O)\n"
    sections = b".text 0xffffffffc0001000\n.init.text 0xffffffffc0005000\n"
    yield SEPARATOR.join([KALLSYMS, modules, sections, b"drop\0\x00\x05\x01a.c\0\x08\x06\x02\0"])
    yield KALLSYMS.replace(b"\n", b"\r\n").replace(b"ffffffff", b"")


def kcore():
    info = b"OSRELEASE=6.1.0\nBUILD-ID=0123456789abcdef\nSYMBOL(_stext)=ffffffff81000000\nKERNELOFFSET=0\n"
    note = struct.pack("<III", 11, len(info), 0) + b"VMCOREINFO\0\0" + info
    segments = [(4, 232, 0, len(note)), (1, 512, TEXT, 0x2000), (1, 512 + 0x1000, 0xfffffe0000006000, 0x1000)]
    header = b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HHIQQQIHHHHHH", 4, 62, 1, 0, 64, 0, 0, 64, 56, 3, 0, 0, 0)
    for kind, offset, address, size in segments:
        header += struct.pack("<IIQQQQQQ", kind, 7, offset, address, 0, size, size, 4)
    yield KALLSYMS + SEPARATOR + (header + note).ljust(512 + 0x2000, b"\x90")


def workload():
    Path("spin.c").write_text('void _start(void) { for (volatile int i = 0; i < 30000000; i++); '
                              '__asm__("syscall" :: "a"(60), "D"(0)); }\n')
    run("gcc", "-g", "-static", "-nostdlib", "-Wl,--build-id,-z,noseparate-code", "spin.c", "-o", "spin")
    return "./spin"


def capture():
    if run(SYMVAULT, "record", "--", workload(), status=None).status:
        return
    members = []
    with tarfile.open(fileobj=io.BytesIO(run("zstd", "-dc", "capture.symv").output)) as archive:
        for member in archive:
            if member.size < 20000 and member.name != "end":
                members.append(member.name.encode() + b"\0" + archive.extractfile(member).read())
    yield SEPARATOR.join(members)
    for sample in (HERE.parent / "data").rglob("*.symv"):
        yield sample.read_bytes()


def core():
    workload()
    path = str(Path("spin").resolve()).encode()
    registers = [0] * 27
    registers[16], registers[19] = 0x400120, 0x7000  # rip and rsp
    status = struct.pack("<i8xh18xi76x27Q8x", 11, 11, 100, *registers)
    notes = note(1, status) + note(3, bytes(24) + struct.pack("<i12x", 100) + b"spin".ljust(96, b"\0"))
    notes += note(0x46494c45, struct.pack("<5Q", 1, 4096, 0x400000, 0x401000, 0) + path + b"\0")
    made = made_core(62, notes, [(0x7000, 4096, 6, struct.pack("<2Q", 0x400125, 0x400130) * 256),
                                 (0x400000, 4096, 5, Path("spin").read_bytes().ljust(4096, b"\0")[:4096])])
    yield made
    yield run("zstd", "-c", input=made).output


def perf_data():
    forms = [["-g"], ["-z"], ["--call-graph", "dwarf,64", "-F", "200"],
             ["--buildid-mmap", "-e", "task-clock", "-s"], []]
    for options in forms if find_tool("perf") else []:
        output = "perf.data" if options else "-"
        result = run("perf", "record", "-N", "-e", "cpu-clock:u", "-F", "500", *options, "-o", output, workload(),
                     status=None)
        if result.status == 0:
            yield Path(output).read_bytes() if options else result.output


def sized(content, size="Q"):
    return struct.pack("<" + size, len(content)) + content


def event_format(name, number, fields, text):
    common = [("unsigned short common_type", 2), ("unsigned char common_flags", 1),
              ("unsigned char common_preempt_count", 1), ("int common_pid", 4)]
    lines, offset = "", 0
    for field, size in common + fields:
        lines += f"\tfield:{field};\toffset:{offset};\tsize:{size};\tsigned:0;\n" + "\n" * (field == common[-1][0])
        offset += size
    return sized(f"name: {name}\nID: {number}\nformat:\n{lines}\nprint fmt: {text}\n".encode())


def trace_dat():
    page_format = b"".join(b"\tfield: %s;\toffset:%d;\tsize:%d;\tsigned:0;\n" % field for field in [
        (b"u64 timestamp", 0, 8), (b"local_t commit", 8, 8), (b"int overwrite", 8, 1), (b"char data", 16, 4080)])
    word = "unsigned long "
    formats = [
        event_format("function", 1, [(word + "ip", 8), (word + "parent_ip", 8)],
                     '" %ps <-- %ps", (void *)REC->ip, (void *)REC->parent_ip'),
        event_format("kernel_stack", 4, [("long size", 8), (word + "caller[2]", 16)],
                     '"\\t=> %ps\\n\\t=> %ps\\n", (void *)REC->caller[0], (void *)REC->caller[1]'),
        event_format("bprint", 6, [(word + "ip", 8), ("const char * fmt", 8), ("u32 buf[]", 0)],
                     '"%ps: %s", (void *)REC->ip, REC->fmt'),
    ]
    tick = event_format("tick", 9, [("__data_loc char[] name", 4), ("int count", 4)],
                        '"name=%s count=%d", __get_str(name), REC->count')
    events = [(1, struct.pack("<QQ", TEXT + 0x20, TEXT + 0x84)), (4, struct.pack("<QQQ", 2, TEXT + 0x24, TEXT + 0x88)),
              (6, struct.pack("<QQI", TEXT + 0x20, TEXT + 0x3000, 7)),
              (9, struct.pack("<Ii4s", 4 << 16 | 16, 3, b"abc"))]
    data = b"".join(struct.pack("<IHBBi", (8 + len(body)) // 4 | 100 << 5, kind, 0, 0, 81) + body
                    for kind, body in events)
    header = (b"\x17\x08Dtracing6\0\0\x08" + struct.pack("<I", 4096) + b"header_page\0" + sized(page_format) +
              b"header_event\0" + sized(b"") + struct.pack("<I", len(formats)) + b"".join(formats) +
              struct.pack("<I", 1) + b"seed\0" + struct.pack("<I", 1) + tick + sized(KALLSYMS, "I") +
              sized(b'0xffffffff81003000 : "count %d\\n"\n', "I") + sized(b"81 app\n") + struct.pack("<I", 1) +
              b"options  \0" + struct.pack("<H", 0) + b"flyrecord\0" + struct.pack("<QQ", 4096, 4096))
    page = struct.pack("<QQ", 10**9, len(data)) + data
    Path("v6.dat").write_bytes(header.ljust(4096, b"\0") + page.ljust(4096, b"\0"))
    yield Path("v6.dat").read_bytes()
    for compression in ("none", "zstd") if find_tool("trace-cmd") else ():
        run("trace-cmd", "convert", "--file-version", "7", "--compression", compression, "-i", "v6.dat", "-o", "v7.dat")
        yield Path("v7.dat").read_bytes()


def log():
    return LOG.splitlines(keepends=True)


def machine_files():
    yield from (Path("/proc/self", name).read_bytes() for name in ("maps", "status", "stat", "cgroup"))
    function, prototype = struct.pack("<III", 1, 12 << 24, 2), struct.pack("<IIIII", 0, 13 << 24 | 1, 0, 1, 0)
    types, strings = function + prototype, b"\0work\0"
    yield struct.pack("<HBBIIIII", 0xEB9F, 1, 0, 24, 0, len(types), len(types), len(strings)) + types + strings


def python():
    words = random.Random(1)
    for minor in range(10, 15):
        version = 3 << 24 | minor << 16 | 0xf0
        offsets = ", ".join(str(8 * words.randrange(12)) for _ in range(120))
        Path("python.c").write_text(
            f'unsigned long runtime[] __attribute__((section(".PyRuntime"))) = {{0, {version}, 0, {offsets}}};\n'
            "void _PyEval_EvalFrameDefault(void) {}\nvoid PyIter_Send(void) {}\n"
            + f"const unsigned long Py_Version = {version};\n" * (minor > 10))
        run("gcc", "-shared", "-nostdlib", "-s", "-Wl,-z,noseparate-code,-z,norelro", "python.c", "-o", "python3")
        memory = [words.choice([0, 0, 1, 0x64, 0x64, 8 * words.randrange(128)]) for _ in range(256)]
        yield Path("python3").read_bytes() + b"\n" + SEPARATOR + struct.pack("<256Q", *memory)


def small_formats():
    yield b"10 20 LazyCompile:*main app.js:1\n0x20 40 stub\n"
    lines = struct.pack("<QQQII", 0x1000, 1, 0x1000, 7, 0) + b"app.js\0"
    load = struct.pack("<IIQQQQ", 8, 8, 0x1000, 0x1000, 32, 1) + b"main\0" + bytes(32)
    move = struct.pack("<IIQQQQQ", 8, 8, 0x2000, 0x1000, 0x2000, 32, 1)
    records = b"".join(struct.pack("<IIQ", kind, 16 + len(body), 5) + body
                       for kind, body in [(2, lines), (0, load), (1, move)])
    yield struct.pack("<IIIIIIQQ", 0x4A695444, 1, 40, 62, 0, 8, 1, 0) + records
    entries = struct.pack("<i20sQ", 1, b"\1" * 20, 0x1234) + struct.pack("<i20sQ", 2, b"", 0x401000) + bytes(32)
    yield entries
    yield b'[{"key":["0x01","0x00","0x00","0x00"],"value":[%s]}]' % b",".join(b'"0x%02x"' % byte for byte in entries)
    yield b"key: 01 00 00 00  value: 00 10 40 00 00 00 00 00  00 00 00 00 00 00 00 00\nFound 1 element\n" \
          b'[{"key": {"pid": 7, "time": 5, "user_stack_id": 1, "stack": [4198400]}, "value": 2}]'
    yield rb'{"type": "map", "data": {"@": {"7,5,sh,\n\tffffffff81000000 f+1\n,\n    401000\n": 2}}}'
    yield from [b"_ZNSt6vectorIiSaIiEE9push_backERKi", b"_RNvCs1234_4seed5entry", b"_ZN4seed5entry17h0123456789abcdefE"]


def main(folder, names):
    for name in names:
        seeds = folder / name
        seeds.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            for number, seed in enumerate(globals()[name]()):
                (seeds / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
