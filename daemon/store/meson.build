sources = files('catalog.c', 'compact.c', 'queue.c', 'repair.c', 'room.c', 'store.c')
dependencies = [daemon_base, format]
