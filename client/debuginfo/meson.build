client_sources += files(
  'build.c',
  'debuginfo.c',
  'disassemble.c',
  'download.c',
  'search.c',
  'source_file.c',
)

# Only its headers: download.c loads it.
client_dependencies += dependency('libdebuginfod').partial_dependency(compile_args: true)
