sources += files(
  'code.c',
  'html.c',
  'samples.c',
)

sources += custom_target('page.c',
  input: ['embed.py', 'page.html'],
  output: 'page.c',
  depfile: 'page.d',
  command: [find_program('python3'), '@INPUT0@', '@OUTPUT@', '@DEPFILE@', '@INPUT1@'],
)
