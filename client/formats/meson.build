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
      'printable.c',
    ),
    dependencies: formats_dependencies,
  ),
)
