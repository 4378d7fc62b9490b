client_sources += files('build.c', 'debuginfo.c', 'download.c', 'search.c')

client_dependencies += dependency('libdebuginfod')
