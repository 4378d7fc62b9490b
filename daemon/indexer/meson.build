# The library that runs the indexer and checks its answers. It links no ELF reader.
indexer = declare_dependency(
  dependencies: [base],
  link_with: static_library(
    'indexer',
    files('chains.c', 'index.c', 'job.c', 'perf_map.c', 'places.c'),
    c_args: '-DLOOKBACK_LIBEXECDIR="@0@"'.format(libexecdir),
    dependencies: [base, xxhash],
  ),
)

# The client names the functions of imported profiles with it too.
demangler = declare_dependency(
  dependencies: [base, cc.find_library('iberty', static: true)],
  link_with: static_library('demangler', 'program/demangle.c', dependencies: base),
)

# What runs inside the sandbox. Tests and fuzzers link it too.
indexer_reader_sources = files(
  'program/binary.c',
  'program/build.c',
  'program/cfi.c',
  'program/cfi_program.c',
  'program/companions.c',
  'program/fibers.c',
  'program/flow.c',
  'program/frame.c',
  'program/frame_pointers.c',
  'program/functions.c',
  'program/gaps.c',
  'program/golang.c',
  'program/locations.c',
  'program/noreturn.c',
  'program/perf_map_reader.c',
  'program/rows.c',
  'program/sandbox.c',
  'program/symtab.c',
  'program/units.c',
  'program/x86.c',
)
indexer_reader_libraries = [
  dependency('libcap'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('liblzma'),
  dependency('libseccomp'),
  demangler,
  xxhash,
]
indexer_readers = declare_dependency(
  dependencies: [base, indexer_reader_libraries],
  link_with: static_library(
    'indexer_readers',
    indexer_reader_sources,
    dependencies: [base, indexer_reader_libraries],
  ),
)

executable(
  'lookback-indexer',
  'program/main.c',
  dependencies: [indexer, indexer_readers],
  install: true,
  install_dir: libexecdir,
)
