project('symvault', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64', '-DSYMVAULT_VERSION="@0@"'.format(meson.project_version()),
  '-Wconversion', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wvla',
  '-Wno-missing-field-initializers', '-ffunction-sections', '-fdata-sections',
  language: 'c',
)
add_project_link_arguments('-Wl,--gc-sections', language: 'c')

includes = include_directories('include', 'src')
dependencies = [
  dependency('threads'),
  dependency('libzstd'),
  dependency('libdeflate'),
  dependency('liblzma'),
  dependency('libxxhash').partial_dependency(compile_args: true),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
  dependency('dl'),
]

# Loaded on first use: only their headers are needed to build.
foreach name : ['libtraceevent', 'libdebuginfod', 'libbpf']
  optional = dependency(name, required: get_option(name))
  add_project_arguments('-DHAVE_@0@=@1@'.format(name.to_upper(), optional.found().to_int()), language: 'c')
  dependencies += optional.partial_dependency(compile_args: true)
  set_variable('have_' + name, optional.found())
endforeach

sources = run_command('sh', '-c', 'ls src/*/*.c | grep -v "\.bpf\.c$"', check: false).stdout().split()
cli_sources = run_command('sh', '-c', 'ls cli/*.c', check: false).stdout().split()
generated = []
subdir('src/live')
subdir('src/output')

internals = static_library('symvault-internals', sources, generated,
  include_directories: includes,
  dependencies: dependencies,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
internals_dep = declare_dependency(link_with: internals, include_directories: includes, dependencies: dependencies)

# The linker drops what the public functions do not reach: the recorder, the output formats and the tools.
version_script = meson.current_source_dir() / 'src/symvault.map'
library = shared_library('symvault',
  link_whole: internals,
  dependencies: dependencies,
  link_args: '-Wl,--version-script=' + version_script,
  link_depends: version_script,
  version: meson.project_version(),
  install: true,
)
library_dep = declare_dependency(link_with: library, include_directories: 'include')
install_headers('include/symvault.h', 'include/symvault.bpf.h')
import('pkgconfig').generate(library, description: 'Name addresses by what they meant when they were recorded')

executable('symvault', cli_sources, dependencies: internals_dep, install: true)

subdir('tests/unit')
subdir('examples')
if get_option('fuzz')
  subdir('tests/fuzz')
endif
