sources = files('builds.c', 'command.c', 'functions.c', 'inspection.c', 'instances.c', 'java.c')
sources += files('node.c', 'programs.c', 'python.c', 'runtime.c', 'runtimes.c', 'scripts.c')
dependencies = [profile, processes]
