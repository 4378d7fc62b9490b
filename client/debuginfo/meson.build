client_sources += files(
  'build.c',
  'debuginfo.c',
  'disassemble.c',
  'download.c',
  'search.c',
  'source_file.c',
)

client_dependencies += dependency('libdebuginfod')
