server = declare_dependency(dependencies: [store, protocol, libsystemd])
