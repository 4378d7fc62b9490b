sources = files('builds.c', 'command.c', 'functions.c', 'inspection.c', 'instances.c', 'java.c')
sources += files('node.c', 'python.c', 'runtime.c', 'runtimes.c')
dependencies = [profile, processes]
