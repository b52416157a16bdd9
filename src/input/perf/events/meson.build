sources += files(
  'bpf.c',
  'gaps.c',
  'generated.c',
  'kernel.c',
  'local.c',
  'noted_file.c',
  'processes.c',
)
