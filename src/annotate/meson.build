sources += files(
  'annotate.c',
  'code.c',
  'instructions.c',
  'lines.c',
  'relocations.c',
  'source.c',
  'subject.c',
  'weights.c',
)
