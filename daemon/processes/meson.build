sources = files('cache.c', 'cache_files.c', 'child.c', 'images.c', 'jit.c', 'mapped_files.c')
sources += files('opener.c', 'prefetch.c', 'quota.c', 'sleepers.c', 'table_space.c')
sources += files('container_files.c', 'errands.c')
dependencies = [capture, index, libsystemd, xxhash]
