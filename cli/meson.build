cli_sources = run_command('sh', '-c', 'ls *.c', check: false).stdout().split()

# An archive, so that each program in programs/ gets only the commands that it lists.
commands = static_library('commands', cli_sources,
  include_directories: includes,
  dependencies: headers,
  link_with: internals,
)
