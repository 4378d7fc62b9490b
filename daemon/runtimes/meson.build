runtimes_sources = files('builds.c', 'command.c', 'java.c', 'node.c', 'python.c', 'runtime.c', 'visit.c')

runtimes = declare_dependency(
  dependencies: [profile, processes],
  link_with: static_library('runtimes', runtimes_sources, dependencies: [profile, processes]),
)
