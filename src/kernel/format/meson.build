sources += files(
  'btf.c',
  'contents.c',
  'image.c',
  'image_index.c',
  'kallsyms.c',
  'kcore.c',
  'kcore_writer.c',
  'layout.c',
  'module_text.c',
  'modules.c',
  'table.c',
  'trampoline.c',
)
