sources = files('cache.c', 'cache_files.c', 'child.c', 'images.c', 'jit.c', 'mapped_files.c')
sources += files('opener.c', 'prefetch.c', 'quota.c', 'sleepers.c', 'table_space.c')
sources += files('container_files.c', 'errands.c')
sources += files('goroutine_child.c', 'goroutine_reader.c', 'goroutine_slots.c')
dependencies = [capture, index, libsystemd, xxhash]
