protocol = declare_dependency(
  dependencies: [profile, json_c],
  link_with: static_library(
    'protocol',
    files('client.c', 'message.c', 'reply.c', 'request.c'),
    dependencies: [profile, json_c],
  ),
)
