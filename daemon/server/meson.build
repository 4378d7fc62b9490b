server = declare_dependency(
  dependencies: [store, protocol, libsystemd],
  link_with: static_library(
    'server',
    files('fetcher.c', 'listener.c', 'peer.c', 'server.c'),
    dependencies: [store, protocol, libsystemd],
  ),
)
