format = declare_dependency(
  dependencies: [profile, libzstd],
  link_with: static_library(
    'format',
    files('builder.c', 'disk.c', 'encode.c', 'file.c', 'format.c', 'recorded.c', 'recorded_folder.c', 'sheet.c', 'times.c', 'writer.c'),
    dependencies: [profile, libzstd, xxhash],
  ),
)
