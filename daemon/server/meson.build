sources = files('fetcher.c', 'listener.c', 'peer.c', 'server.c')
dependencies = [store, protocol, libsystemd]
