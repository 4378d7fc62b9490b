symbols_sources = files('child.c')

symbols = declare_dependency(
  dependencies: [base, libsystemd],
  link_with: static_library('symbols', symbols_sources, dependencies: [base, libsystemd, xxhash]),
)
