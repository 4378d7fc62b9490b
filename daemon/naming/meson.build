naming = declare_dependency(
  dependencies: [runtimes],
  link_with: static_library(
    'naming',
    files(
      'cgroups.c',
      'dictionary.c',
      'kernel_stack.c',
      'kernel_symbols.c',
      'naming.c',
      'raw_window.c',
      'reasons.c',
      'users.c',
    ),
    dependencies: [runtimes, xxhash],
  ),
)
