store = declare_dependency(dependencies: [profile, libzstd, threads])
