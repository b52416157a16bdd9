sources += files(
  'arguments.c',
  'copy.c',
  'file.c',
  'formats.c',
  'input.c',
  'kernel.c',
  'library.c',
  'printer.c',
  'text.c',
  'walk.c',
)
