runtimes = declare_dependency(
  dependencies: [profile, processes],
  link_with: static_library(
    'runtimes',
    files(
      'builds.c',
      'command.c',
      'functions.c',
      'inspection.c',
      'instances.c',
      'java.c',
      'node.c',
      'python.c',
      'runtime.c',
      'runtimes.c',
    ),
    dependencies: [profile, processes],
  ),
)
