store = declare_dependency(
  dependencies: [profile, libzstd, threads],
  link_with: static_library(
    'store',
    files(
      'builder.c',
      'catalog.c',
      'compact.c',
      'disk.c',
      'encode.c',
      'file.c',
      'format.c',
      'plan.c',
      'query.c',
      'queue.c',
      'reader.c',
      'save.c',
      'sheet.c',
      'store.c',
      'writer.c',
    ),
    dependencies: [profile, libzstd, threads, xxhash],
  ),
)
