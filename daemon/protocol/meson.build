protocol = declare_dependency(dependencies: [base, json_c])
