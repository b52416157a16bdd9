sources += files(
  'jsonl.c',
  'text.c',
)
