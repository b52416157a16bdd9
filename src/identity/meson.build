sources += files(
  'inode.c',
)
