executable(
  'lookback-recorder',
  files('main.c', 'processes.c'),
  dependencies: [probes, record, startup, store, libsystemd],
  install: true,
  install_dir: libexecdir,
)
