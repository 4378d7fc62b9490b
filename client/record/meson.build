client_sources += files('counters.c', 'launcher.c', 'session.c', 'targets.c')
