client_sources += files('answer.c', 'dataset.c', 'query.c')

# Apart, for the tests of the store.
reader = declare_dependency(
  dependencies: format,
  link_with: static_library(
    'reader',
    files('pipeline.c', 'plan.c', 'read.c', 'reader.c', 'save.c', 'steps.c'),
    dependencies: [format, xxhash],
  ),
)
