sources += files(
  'batch.c',
  'bpf.c',
  'build_id.c',
  'capture.c',
  'given_file.c',
  'join.c',
  'locate.c',
  'namer_elf.c',
  'namer_jit.c',
  'object.c',
  'object_files.c',
  'store.c',
)
