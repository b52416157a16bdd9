sources += files(
  'compression.c',
  'elf.c',
  'go_table.c',
  'notes.c',
  'relocate.c',
  'sections.c',
  'symbols.c',
)
