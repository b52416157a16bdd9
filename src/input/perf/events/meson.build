sources += files(
  'bpf.c',
  'gaps.c',
  'generated.c',
  'kernel.c',
  'local.c',
  'processes.c',
)
