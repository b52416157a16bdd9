sources += files(
  'capstone.c',
  'disasm.c',
  'zydis.c',
)
