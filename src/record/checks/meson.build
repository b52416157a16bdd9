sources += files(
  'checks.c',
  'file_changes.c',
  'hotspot.c',
  'jit_changes.c',
  'memory.c',
  'page_hashes.c',
  'reading.c',
  'verdicts.c',
)
