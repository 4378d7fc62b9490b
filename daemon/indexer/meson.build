# What runs inside the sandbox. Tests and fuzzers link it too.
indexer_reader_sources = files(
  'binary.c',
  'build.c',
  'cfi.c',
  'cfi_program.c',
  'compile_units.c',
  'containers.c',
  'debug_files.c',
  'entries.c',
  'functions.c',
  'gaps.c',
  'golang.c',
  'golang_layout.c',
  'hotspot.c',
  'locations.c',
  'perf_map_reader.c',
  'rows.c',
  'sandbox.c',
  'symtab.c',
  'vm_tables.c',
  'arch/x86/decode.c',
  'arch/x86/fibers.c',
  'arch/x86/flow.c',
  'arch/x86/frame.c',
  'arch/x86/frame_pointers.c',
  'arch/x86/noreturn.c',
  'arch/x86/patterns.c',
  'arch/x86/probes.c',
)
indexer_reader_libraries = [
  dependency('libcap'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('liblzma'),
  dependency('libseccomp'),
  index,
  json_c,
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
