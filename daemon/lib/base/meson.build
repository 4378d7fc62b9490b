base = declare_dependency(
  include_directories: includes,
  dependencies: threads,
  link_with: static_library(
    'base',
    files('buffer.c', 'event.c', 'io.c', 'library.c', 'log.c', 'memory.c', 'options.c', 'table.c', 'text.c', 'units.c', 'worker.c'),
    include_directories: includes,
    dependencies: libsystemd.partial_dependency(compile_args: true),
  ),
)
