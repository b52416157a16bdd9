sources += files(
  'answer.c',
  'context.c',
  'facts.c',
  'kernel.c',
  'log.c',
  'parse.c',
  'user.c',
)
