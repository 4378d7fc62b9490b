client_sources += files('options.c', 'output.c')

# Reading and printing times, apart, so that their fuzzer needs nothing else.
times = declare_dependency(
  dependencies: [base, profile],
  link_with: static_library(
    'times',
    files('../query/local_time.c', '../render/time_text.c', 'calendar.c', 'times.c'),
    dependencies: [base, profile],
  ),
)
