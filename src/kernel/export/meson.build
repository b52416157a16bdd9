sources += files(
  'embed.c',
  'embed_table.c',
  'kallsyms_at.c',
  'kcore.c',
  'kcore_from_dir.c',
  'kcore_from_timeline.c',
)
