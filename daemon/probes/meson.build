sources = files('allocators.c', 'events.c', 'files.c', 'kernel.c', 'nearest.c', 'uprobes.c')
dependencies = [daemon_base, capture, format, index, profile, libsystemd, xxhash]
