record = declare_dependency(
  dependencies: [capture, profile, runtimes, symbols],
  link_with: static_library(
    'record',
    files(
      'catalog.c',
      'codes.c',
      'files.c',
      'host.c',
      'interruptions.c',
      'kernel_stack.c',
      'labels.c',
      'naming.c',
      'processes.c',
      'reasons.c',
      'recorder.c',
      'sleepers.c',
      'table_space.c',
      'tally.c',
      'threads.c',
    ),
    dependencies: [capture, profile, runtimes, symbols, xxhash],
  ),
)
