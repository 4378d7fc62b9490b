store = declare_dependency(
  dependencies: [daemon_base, format],
  link_with: static_library(
    'store',
    files('catalog.c', 'compact.c', 'queue.c', 'repair.c', 'store.c'),
    dependencies: [daemon_base, format],
  ),
)
