# Runs the indexer and checks its answers. It links no ELF reader.
index = declare_dependency(
  dependencies: base,
  link_with: static_library(
    'index',
    files('demangle.c', 'index.c', 'inline_stacks.c', 'job.c', 'paths.c', 'perf_map.c'),
    c_args: '-DLOOKBACK_LIBEXECDIR="@0@"'.format(libexecdir),
    dependencies: [base, xxhash, cc.find_library('iberty', static: true)],
  ),
)
