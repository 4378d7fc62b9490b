subdir('unit')
subdir('fuzz')
subdir('bench')
