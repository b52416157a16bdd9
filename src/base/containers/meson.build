sources += files(
  'arena.c',
  'array.c',
  'blob.c',
  'intern.c',
  'map.c',
  'sort.c',
)
