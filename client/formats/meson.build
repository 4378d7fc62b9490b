formats_dependencies = [base, profile, libzstd, xxhash, cc.find_library('m')]

formats = declare_dependency(
  dependencies: formats_dependencies,
  link_with: static_library(
    'formats',
    files('folded_input.c', 'input.c', 'lines.c', 'perf_line.c', 'perf_script.c'),
    dependencies: formats_dependencies,
  ),
)
