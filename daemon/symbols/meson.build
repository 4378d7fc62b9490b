symbols_sources = files(
  'cache.c',
  'cache_files.c',
  'child.c',
  'images.c',
  'jit.c',
  'kernel.c',
  'opener.c',
  'quota.c',
)

symbols = declare_dependency(
  dependencies: [indexer, libsystemd],
  link_with: static_library('symbols', symbols_sources, dependencies: [indexer, libsystemd, xxhash]),
)
