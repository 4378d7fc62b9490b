sources = files('builds.c', 'command.c', 'descriptions.c', 'functions.c', 'inspection.c')
sources += files('instances.c', 'java.c', 'java_waits.c', 'node.c', 'programs.c', 'python.c')
sources += files('runtime.c', 'runtimes.c', 'scripts.c', 'unwalked.c')
sources += files('golang.c')
sources += files('php.c', 'ruby.c')
dependencies = [profile, processes]
