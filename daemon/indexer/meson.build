# What runs inside the sandbox. Tests and fuzzers link it too.
indexer_reader_sources = files(
  'binary.c',
  'build.c',
  'cfi.c',
  'cfi_program.c',
  'companions.c',
  'fibers.c',
  'flow.c',
  'frame.c',
  'frame_pointers.c',
  'functions.c',
  'gaps.c',
  'golang.c',
  'locations.c',
  'noreturn.c',
  'perf_map_reader.c',
  'rows.c',
  'sandbox.c',
  'symtab.c',
  'units.c',
  'arch/x86.c',
)
indexer_reader_libraries = [
  dependency('libcap'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('liblzma'),
  dependency('libseccomp'),
  index,
  xxhash,
]
indexer_readers = declare_dependency(
  dependencies: [daemon_base, indexer_reader_libraries],
  link_with: static_library(
    'indexer_readers',
    indexer_reader_sources,
    dependencies: [daemon_base, indexer_reader_libraries],
  ),
)

executable(
  'lookback-indexer',
  'main.c',
  dependencies: indexer_readers,
  install: true,
  install_dir: libexecdir,
)
