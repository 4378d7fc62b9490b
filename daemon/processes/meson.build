processes_sources = files(
  'cache.c',
  'cache_files.c',
  'child.c',
  'images.c',
  'jit.c',
  'kernel.c',
  'opener.c',
  'quota.c',
)

processes = declare_dependency(
  dependencies: [daemon_base, index, libsystemd],
  link_with: static_library('processes', processes_sources, dependencies: [daemon_base, index, libsystemd, xxhash]),
)
