client_sources += custom_target(
  input: 'pyroscope.proto',
  output: ['pyroscope.pb-c.c', 'pyroscope.pb-c.h'],
  command: protoc_command,
)
client_sources += files('checkpoint.c', 'follow.c', 'server.c', 'window.c')
# Only its headers: server.c loads it.
client_dependencies += dependency('libcurl').partial_dependency(compile_args: true)
