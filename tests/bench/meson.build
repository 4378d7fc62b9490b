executable('pingpong', 'pingpong.c', dependencies: [base, threads])
