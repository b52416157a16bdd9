sources += files(
  'archive_reader.c',
  'archive_writer.c',
  'tar.c',
)
