client_sources += files('counters.c', 'launcher.c', 'output.c', 'session.c', 'targets.c')
