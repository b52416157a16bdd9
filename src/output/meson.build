sources += files(
  'choices.c',
  'folded.c',
  'gzip.c',
  'html.c',
  'json.c',
  'jsonl.c',
  'location.c',
  'output.c',
  'phrases.c',
  'pprof.c',
  'protobuf.c',
  'relatives.c',
  'script.c',
  'summary.c',
  'svg.c',
  'threads.c',
  'top.c',
  'trace.c',
)
subdir('annotation')
subdir('firefox')

sources += custom_target('page.c',
  input: ['page/embed.py', 'page/page.html'],
  depend_files: files('page/page.css', 'page/profile.js', 'page/flame.js', 'page/table.js', 'page/page.js'),
  output: 'page.c',
  command: [find_program('python3'), '@INPUT0@', '@OUTPUT@', '@INPUT1@'],
)
