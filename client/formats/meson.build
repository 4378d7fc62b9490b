formats_dependencies = [base, index, profile, libzstd, xxhash, cc.find_library('m')]

# The readers of --input, apart, so that their fuzzer needs nothing else.
formats = declare_dependency(
  dependencies: formats_dependencies,
  link_with: static_library(
    'formats',
    files(
      'folded_input.c',
      'input.c',
      'lines.c',
      'names.c',
      'pasted.c',
      'perf_line.c',
      'perf_script.c',
      'perf_start.c',
    ),
    dependencies: formats_dependencies,
  ),
)

protoc_command = [find_program('protoc-c'), '-I@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@PLAINNAME@']
client_sources += custom_target(
  input: 'pprof.proto',
  output: ['pprof.pb-c.c', 'pprof.pb-c.h'],
  command: protoc_command,
)
client_sources += files('pprof.c', 'speedscope.c')
client_dependencies += [dependency('libprotobuf-c'), dependency('zlib')]
