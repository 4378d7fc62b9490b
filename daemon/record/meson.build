sources = files('host.c', 'interruptions.c', 'leaks.c', 'recorder.c', 'shares.c', 'shorten.c', 'sink.c')
sources += files('events.c', 'goroutines.c', 'snapshot.c', 'threads.c')
dependencies = [naming, stalls]
