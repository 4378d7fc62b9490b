record = declare_dependency(
  dependencies: [naming],
  link_with: static_library(
    'record',
    files(
      'host.c',
      'interruptions.c',
      'recorder.c',
      'shares.c',
      'shorten.c',
      'sink.c',
      'snapshot.c',
      'threads.c',
    ),
    dependencies: [naming],
  ),
)
