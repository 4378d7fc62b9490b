client_sources += files('output.c')

# Reading and printing times, apart, so that their fuzzer needs nothing else.
times = declare_dependency(
  dependencies: [base, profile],
  link_with: static_library('times', 'calendar.c', 'times.c', dependencies: [base, profile]),
)
