processes = declare_dependency(
  dependencies: [daemon_base, capture, index, libsystemd],
  link_with: static_library(
    'processes',
    files(
      'cache.c',
      'cache_files.c',
      'child.c',
      'images.c',
      'jit.c',
      'mapped_files.c',
      'opener.c',
      'prefetch.c',
      'quota.c',
      'sleepers.c',
      'table_space.c',
    ),
    dependencies: [daemon_base, capture, index, libsystemd, xxhash],
  ),
)
