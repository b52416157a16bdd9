sources += files(
  'compression.c',
  'elf.c',
  'function_symbols.c',
  'go_table.c',
  'inflater.c',
  'notes.c',
  'relocate.c',
  'sections.c',
  'symbols.c',
  'vdso.c',
)
